load("//shared/tests:defs.bzl", "shared_tensorflow_tests", "shared_tests")
load("//tests:defs.bzl", "benchmark_tests", "promise_tests")
load("//tests/images:defs.bzl", "image_test")
load("//tools/py:defs.bzl", "py_binary", "py_library", "py_test")

py_library(
    name = "samples",
    srcs = ["samples.py"],
    deps = [
        "//apps/gpt2:examples",
        "//apps/gpt2:vocabulary",
        "//shared/storage:files",
        "//tests:harness",
    ],
)

py_binary(
    name = "peer_reference",
    env = "@transformers_peer_env",
    main = "peer_reference.py",
)

py_test(
    name = "inputs_test",
    timeout = "long",
    env = "@gpt2_env",
    deps = [
        ":samples",
        "//apps/gpt2:config",
        "//apps/gpt2:corpus",
        "//apps/gpt2:examples",
        "//apps/gpt2:plan",
        "//apps/gpt2:vocabulary",
        "//shared:errors",
        "//shared:settings",
        "//shared:spelling",
        "//shared/data:prepared",
        "//shared/data:rows",
        "//shared/data:word_cache",
        "//shared/run:options",
        "//shared/storage:files",
    ],
)

py_test(
    name = "step_test",
    timeout = "long",
    env = "@gpt2_env",
    deps = [
        ":samples",
        "//apps/gpt2:batching",
        "//apps/gpt2:config",
        "//apps/gpt2:model",
        "//apps/gpt2:optimizers",
        "//apps/gpt2:parameters",
        "//apps/gpt2:sampling",
        "//apps/gpt2:task",
        "//shared:devices",
        "//shared/data:packing",
        "//shared/run:options",
        "//shared/tf:job",
        "//shared/tf:options",
        "//shared/tf:runtime",
        "//shared/tf:weights",
        "//tests:accelerators",
    ],
)

py_test(
    name = "parity_test",
    timeout = "long",
    data = [":peer_reference"],
    env = "@gpt2_env",
    deps = [
        ":samples",
        "//apps/gpt2:batching",
        "//apps/gpt2:config",
        "//apps/gpt2:conversion",
        "//apps/gpt2:examples",
        "//apps/gpt2:hugging_face",
        "//apps/gpt2:model",
        "//apps/gpt2:optimizers",
        "//apps/gpt2:parameters",
        "//apps/gpt2:sampling",
        "//apps/gpt2:task",
        "//apps/gpt2:trained",
        "//shared:errors",
        "//shared/run:options",
        "//shared/tf:layers",
        "//shared/tf:weights",
    ],
)

py_test(
    name = "commands_test",
    timeout = "long",
    data = [
        "//apps/gpt2:export",
        "//apps/gpt2:predict",
        "//apps/gpt2:preprocess",
        "//apps/gpt2:trainer",
    ],
    env = "@gpt2_env",
    deps = [
        ":samples",
        "//apps/gpt2:config",
        "//apps/gpt2:parameters",
        "//apps/gpt2:plan",
        "//apps/gpt2:trained",
        "//apps/gpt2:vocabulary",
        "//shared:errors",
        "//shared/run:options",
        "//shared/storage:files",
        "//tests/gcs",
    ],
)

py_test(
    name = "hub_test",
    timeout = "long",
    data = [
        ":peer_reference",
        "//apps/gpt2:export",
        "//apps/gpt2:trainer",
        "//apps/gpt2/demo",
    ],
    env = "@gpt2_env",
    tags = ["manual"],
    deps = [
        ":samples",
        "//shared/storage:files",
    ],
)

genrule(
    name = "few_tales",
    srcs = ["//apps/gpt2/demo:validation.txt"],
    outs = [
        "train.txt",
        "validation.txt",
    ],
    cmd = "head -n 300 $< > $(location train.txt); tail -n 40 $< > $(location validation.txt)",
)

promise_tests(
    name = "promises",
    diverging_flags = ["--learning_rate=1e38"],
    engine = "tensorflow",
    env = "@gpt2_env",
    eval_data = "validation.txt",
    flags = [
        "--preset=demo",
        "--embedding-size=32",
        "--num-layers=1",
        "--batch-size=4",
        "--dropout=0.1",
        "--examples=lines",
        "--min_seq_len=0",
        "--optimizer=muon",
    ],
    multi_process_flags = ["--distribution_strategy=multi_worker_mirrored"],
    other_shape = "--embedding-size=48",
    train_data = "train.txt",
    trainer = "//apps/gpt2:trainer",
)

shared_tests(
    name = "shared",
    env = "@gpt2_env",
)

shared_tensorflow_tests(
    name = "shared_tensorflow",
    env = "@gpt2_env",
)

image_test(
    name = "image_test",
    image = "//apps/gpt2:image",
)

benchmark_tests(
    name = "benchmark",
    compare = "//apps/gpt2/benchmark:compare",
    env = "@gpt2_env",
    deps = [":samples"],
)
