load("//shared/tests:defs.bzl", "shared_tests")
load("//tests:defs.bzl", "benchmark_tests", "promise_tests")
load("//tests/images:defs.bzl", "image_test")
load("//tools/py:defs.bzl", "py_library", "py_test")

py_library(
    name = "samples",
    srcs = ["samples.py"],
    data = ["//apps/summarizer/demo"],
    deps = [
        "//apps/summarizer:plan",
        "//apps/summarizer:tokenizer",
        "//apps/summarizer:training",
        "//shared/storage:files",
        "//tests:harness",
    ],
)

py_test(
    name = "parts_test",
    timeout = "long",
    env = "@summarizer_env",
    deps = [
        ":samples",
        "//apps/summarizer:batching",
        "//apps/summarizer:device",
        "//apps/summarizer:generation",
        "//apps/summarizer:greedy",
        "//apps/summarizer:kernels",
        "//apps/summarizer:model",
        "//apps/summarizer:original",
        "//apps/summarizer:rouge",
        "//apps/summarizer:saving",
        "//apps/summarizer:seq2seq",
        "//apps/summarizer:sources",
        "//apps/summarizer:tokenizer",
        "//apps/summarizer:zero",
        "//shared:errors",
        "//shared/data:rows",
    ],
)

py_test(
    name = "training_test",
    timeout = "long",
    data = [
        "//apps/summarizer:export",
        "//apps/summarizer:predict",
        "//apps/summarizer:preprocess",
        "//apps/summarizer:trainer",
    ],
    env = "@summarizer_env",
    deps = [
        ":samples",
        "//apps/summarizer:batching",
        "//apps/summarizer:device",
        "//apps/summarizer:plan",
        "//apps/summarizer:saving",
        "//shared:errors",
        "//shared/storage:files",
        "//tests/gcs",
    ],
)

py_test(
    name = "ranks_test",
    timeout = "long",
    data = [
        "//apps/summarizer:launch",
        "//apps/summarizer:trainer",
    ],
    env = "@summarizer_env",
    deps = [
        ":samples",
        "//shared:devices",
        "//shared/run:folder",
        "//tests:harness",
        "//tests/gcs",
    ],
)

py_test(
    name = "compile_test",
    timeout = "long",
    data = ["//apps/summarizer:trainer"],
    env = "@summarizer_env",
    tags = ["manual"],
    deps = [
        ":samples",
        "//shared/run:folder",
        "//shared/storage:cache",
    ],
)

py_test(
    name = "gpu_test",
    timeout = "long",
    data = ["//apps/summarizer:trainer"],
    env = "@summarizer_env",
    tags = [
        "gpu",
        "manual",
    ],
    deps = [
        ":samples",
        "//shared/run:folder",
    ],
)

genrule(
    name = "few_notes",
    srcs = ["//apps/summarizer/demo:validation.jsonl"],
    outs = [
        "train.jsonl",
        "validation.jsonl",
    ],
    cmd = "head -n 150 $< > $(location train.jsonl); tail -n 7 $< > $(location validation.jsonl)",
)

promise_tests(
    name = "promises",
    diverging_flags = ["--learning_rate=1e38"],
    engine = "torchrun",
    env = "@summarizer_env",
    eval_data = "validation.jsonl",
    flags = [
        "--preset=demo",
        "--hidden_size=32",
        "--num_layers=1",
        "--batch_size=4",
    ],
    other_shape = "--hidden_size=48",
    train_data = "train.jsonl",
    trainer = "//apps/summarizer:trainer",
)

shared_tests(
    name = "shared",
    env = "@summarizer_env",
)

image_test(
    name = "image_test",
    image = "//apps/summarizer:image",
)

benchmark_tests(
    name = "benchmark",
    compare = "//apps/summarizer/benchmark:compare",
    data = ["//apps/summarizer/demo"],
    env = "@summarizer_env",
    deps = [":samples"],
)
