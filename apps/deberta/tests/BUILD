load("//shared/tests:defs.bzl", "shared_tensorflow_tests", "shared_tests")
load("//tests:defs.bzl", "benchmark_tests", "promise_tests")
load("//tests/images:defs.bzl", "image_test")
load("//tools/py:defs.bzl", "py_binary", "py_library", "py_test")

py_library(
    name = "samples",
    srcs = ["samples.py"],
    data = ["//apps/deberta/demo"],
    deps = [
        "//apps/deberta:config",
        "//apps/deberta:parameters",
        "//apps/deberta:rows",
        "//apps/deberta:tokenizer",
        "//shared/storage:files",
        "//tests:harness",
    ],
)

py_binary(
    name = "peer_reference",
    env = "@transformers_peer_env",
    main = "peer_reference.py",
    deps = ["//apps/deberta/benchmark:reference"],
)

py_test(
    name = "inputs_test",
    timeout = "long",
    data = ["//apps/deberta:configs"],
    env = "@deberta_env",
    deps = [
        ":samples",
        "//apps/deberta:batching",
        "//apps/deberta:config",
        "//apps/deberta:config_file",
        "//apps/deberta:parameters",
        "//apps/deberta:plan",
        "//apps/deberta:rows",
        "//apps/deberta:tokenizer",
        "//shared:errors",
        "//shared/data:packing",
        "//shared/data:prepared",
        "//shared/data:word_cache",
    ],
)

py_test(
    name = "step_test",
    timeout = "long",
    env = "@deberta_env",
    deps = [
        ":samples",
        "//apps/deberta:activations",
        "//apps/deberta:batching",
        "//apps/deberta:config",
        "//apps/deberta:job",
        "//apps/deberta:model",
        "//apps/deberta:objective",
        "//apps/deberta:optimizers",
        "//apps/deberta:relative",
        "//apps/deberta:task",
        "//shared:errors",
        "//shared/run:options",
        "//shared/tf:layers",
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
    env = "@deberta_env",
    deps = [
        ":samples",
        "//apps/deberta:batching",
        "//apps/deberta:config",
        "//apps/deberta:exporting",
        "//apps/deberta:model",
        "//apps/deberta:names",
        "//apps/deberta:objective",
        "//apps/deberta:origin",
        "//apps/deberta:task",
        "//shared:errors",
        "//shared/tf:layers",
        "//shared/tf:weights",
    ],
)

py_test(
    name = "commands_test",
    timeout = "long",
    data = [
        "//apps/deberta:export",
        "//apps/deberta:predict",
        "//apps/deberta:preprocess",
        "//apps/deberta:trainer",
    ],
    env = "@deberta_env",
    deps = [
        ":samples",
        "//apps/deberta:plan",
        "//shared:errors",
        "//shared/run:folder",
        "//shared/storage:files",
        "//shared/tf:weights",
    ],
)

py_test(
    name = "horovod_test",
    timeout = "long",
    data = ["//apps/deberta:trainer"],
    env = "@deberta_env",
    deps = [
        ":samples",
        "//shared/run:folder",
        "//tests:harness",
    ],
)

py_test(
    name = "hub_test",
    timeout = "long",
    data = [
        ":peer_reference",
        "//apps/deberta:export",
        "//apps/deberta:predict",
        "//apps/deberta:trainer",
    ],
    env = "@deberta_env",
    tags = ["manual"],
    deps = [":samples"],
)

genrule(
    name = "few_reports",
    srcs = ["//apps/deberta/demo:validation.txt"],
    outs = [
        "train.txt",
        "validation.txt",
    ],
    cmd = "head -n 300 $< > $(location train.txt); tail -n 40 $< > $(location validation.txt)",
)

promise_tests(
    name = "promises",
    diverging_flags = ["--learning_rate=1e38"],
    engine = "horovod",
    env = "@deberta_env",
    eval_data = "validation.txt",
    flags = [
        "--preset=demo",
        "--num_hidden_layers=1",
        "--hidden_size=32",
        "--embedding_size=32",
        "--max_seq_length=32",
        "--train_batch_size=4",
        "--conv_kernel_size=0",
        "--relative_attention=false",
    ],
    multi_process_flags = ["--distribution_strategy=multi_worker_mirrored"],
    other_shape = "--hidden_size=48",
    train_data = "train.txt",
    trainer = "//apps/deberta:trainer",
)

shared_tests(
    name = "shared",
    env = "@deberta_env",
)

shared_tensorflow_tests(
    name = "shared_tensorflow",
    env = "@deberta_env",
)

image_test(
    name = "image_test",
    image = "//apps/deberta:image",
    more_flags = ["--num_processes=2"],
)

benchmark_tests(
    name = "benchmark",
    compare = "//apps/deberta/benchmark:compare",
    env = "@deberta_env",
)
