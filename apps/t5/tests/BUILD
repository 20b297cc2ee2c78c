load("//shared/tests:defs.bzl", "shared_tests")
load("//tests:defs.bzl", "benchmark_tests", "promise_tests")
load("//tests/images:defs.bzl", "image_test")
load("//tools/py:defs.bzl", "py_binary", "py_library", "py_test")

py_binary(
    name = "peer_reference",
    env = "@transformers_peer_env",
    main = "peer_reference.py",
)

py_library(
    name = "agreement",
    srcs = ["agreement.py"],
    data = [":peer_reference"],
    deps = [
        ":samples",
        "//apps/t5:config",
        "//apps/t5:decoding",
        "//apps/t5:examples",
        "//apps/t5:inference",
        "//apps/t5:vocabulary",
    ],
)

py_test(
    name = "inputs_test",
    env = "@t5_env",
    deps = [
        ":samples",
        "//apps/t5:batching",
        "//apps/t5:config",
        "//apps/t5:conversations",
        "//apps/t5:examples",
        "//apps/t5:original",
        "//apps/t5:plan",
        "//apps/t5:pretrained",
        "//apps/t5:tsv",
        "//apps/t5:vocabulary",
        "//shared:errors",
        "//shared/data:rows",
        "//shared/storage:files",
    ],
)

py_test(
    name = "mesh_test",
    timeout = "long",
    env = "@t5_env",
    deps = [
        ":samples",
        "//apps/t5:batching",
        "//apps/t5:config",
        "//apps/t5:engine",
        "//apps/t5:inference",
        "//apps/t5:mesh",
        "//apps/t5:parameters",
        "//apps/t5:sublayers",
        "//shared:errors",
    ],
)

py_test(
    name = "parity_test",
    timeout = "long",
    env = "@t5_env",
    deps = [
        ":agreement",
        ":samples",
        "//apps/t5:batching",
        "//apps/t5:config",
        "//apps/t5:decoding",
        "//apps/t5:definition",
        "//apps/t5:engine",
        "//apps/t5:examples",
        "//apps/t5:hugging_face",
        "//apps/t5:inference",
        "//apps/t5:library",
        "//apps/t5:mesh",
        "//apps/t5:mesh_folder",
        "//apps/t5:plan",
        "//apps/t5:pretrained",
        "//apps/t5:state",
        "//apps/t5:tpu",
        "//apps/t5:vocabulary",
        "//shared:errors",
        "//shared/data:prepared",
    ],
)

py_test(
    name = "commands_test",
    timeout = "long",
    data = [
        "//apps/t5:export",
        "//apps/t5:predict",
        "//apps/t5:preprocess",
        "//apps/t5:trainer",
    ],
    env = "@t5_env",
    deps = [
        ":samples",
        "//apps/t5:original",
        "//shared/storage:files",
        "//tests:harness",
        "//tests/gcs",
    ],
)

py_test(
    name = "hub_test",
    timeout = "long",
    data = ["//apps/t5:export"],
    env = "@t5_env",
    tags = ["manual"],
    deps = [
        ":agreement",
        ":samples",
        "//apps/t5:pretrained",
        "//shared:hub",
    ],
)

genrule(
    name = "few_orders",
    srcs = ["//apps/t5/demo:validation.tsv"],
    outs = [
        "train.tsv",
        "validation.tsv",
    ],
    cmd = "head -n 160 $< > $(location train.tsv); tail -n 8 $< > $(location validation.tsv)",
)

promise_tests(
    name = "promises",
    diverging_flags = ["--learning_rate=1e38"],
    env = "@t5_env",
    eval_data = "validation.tsv",
    flags = [
        "--preset=demo",
        "--d_model=32",
        "--d_ff=64",
        "--num_layers=1",
        "--in_len=96",
        "--out_len=24",
        "--batch_size=2",
        "--dropout=0.1",
    ],
    other_shape = "--d_model=48",
    train_data = "train.tsv",
    trainer = "//apps/t5:trainer",
)

shared_tests(
    name = "shared",
    env = "@t5_env",
)

py_library(
    name = "samples",
    srcs = ["samples.py"],
    deps = [
        "//apps/t5:config",
        "//apps/t5:examples",
        "//apps/t5:parameters",
        "//apps/t5:vocabulary",
        "//shared/storage:files",
        "//tests:harness",
    ],
)

image_test(
    name = "image_test",
    image = "//apps/t5:image",
)

benchmark_tests(
    name = "benchmark",
    compare = "//apps/t5/benchmark:compare",
    env = "@t5_env",
    deps = [
        ":samples",
        "//apps/t5:hugging_face",
    ],
)
