load("//shared/tests:defs.bzl", "shared_outage_tests", "shared_tensorflow_tests", "shared_tests")
load("//tests:defs.bzl", "benchmark_tests", "promise_tests")
load("//tests/images:defs.bzl", "image_test")
load("//tools/py:defs.bzl", "py_binary", "py_library", "py_test")

py_library(
    name = "samples",
    srcs = ["samples.py"],
)

py_binary(
    name = "peer_reference",
    env = "@nhnet_peer_env",
    main = "peer_reference.py",
    deps = [
        ":samples",
        "//apps/nhnet/benchmark:original",
    ],
)

py_test(
    name = "inputs_test",
    size = "small",
    env = "@nhnet_env",
    deps = [
        ":samples",
        "//apps/nhnet:config",
        "//apps/nhnet:crawl",
        "//apps/nhnet:plan",
        "//apps/nhnet:scores",
        "//apps/nhnet:stories",
        "//apps/nhnet:vocabulary",
        "//shared:errors",
        "//shared/data:rows",
        "//shared/data:tfrecord",
    ],
)

py_test(
    name = "step_test",
    timeout = "long",
    env = "@nhnet_env",
    deps = [
        ":samples",
        "//apps/nhnet:batching",
        "//apps/nhnet:config",
        "//apps/nhnet:model",
        "//apps/nhnet:stories",
        "//apps/nhnet:task",
        "//shared/data:packing",
        "//shared/run:options",
        "//shared/tf:job",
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
    data = [
        ":peer_reference",
        "//apps/nhnet:preprocess",
        "//apps/nhnet:trainer",
    ],
    env = "@nhnet_env",
    deps = [
        ":samples",
        "//apps/nhnet:beam_search",
        "//apps/nhnet:config",
        "//apps/nhnet:model",
        "//apps/nhnet:pretrained",
        "//apps/nhnet:stories",
        "//apps/nhnet:task",
        "//apps/nhnet:vocabulary",
        "//shared:errors",
        "//shared/data:dataset",
        "//shared/data:prepared",
        "//shared/run:options",
        "//shared/storage:files",
        "//shared/tf:job",
        "//shared/tf:runtime",
        "//shared/tf:weights",
        "//tests:harness",
        "//tests/gcs",
    ],
)

py_test(
    name = "commands_test",
    timeout = "long",
    data = [
        "//apps/nhnet:export",
        "//apps/nhnet:predict",
        "//apps/nhnet:preprocess",
        "//apps/nhnet:trainer",
    ],
    env = "@nhnet_env",
    deps = [
        ":samples",
        "//apps/nhnet:graph_tokenizer",
        "//apps/nhnet:vocabulary",
        "//shared/storage:files",
        "//tests:harness",
        "//tests/gcs",
    ],
)

genrule(
    name = "few_stories",
    srcs = ["//apps/nhnet/demo:validation.jsonl"],
    outs = [
        "train.jsonl",
        "validation.jsonl",
    ],
    cmd = "head -n 150 $< > $(location train.jsonl); tail -n 10 $< > $(location validation.jsonl)",
)

promise_tests(
    name = "promises",
    diverging_flags = ["--learning_rate=1e38"],
    engine = "tensorflow",
    env = "@nhnet_env",
    eval_data = "validation.jsonl",
    flags = [
        "--preset=demo",
        "--hidden_size=32",
        "--num_encoder_layers=1",
        "--num_decoder_layers=1",
        "--train_batch_size=4",
    ],
    multi_process_flags = ["--distribution_strategy=multi_worker_mirrored"],
    other_shape = "--hidden_size=48",
    train_data = "train.jsonl",
    trainer = "//apps/nhnet:trainer",
)

shared_tests(
    name = "shared",
    env = "@nhnet_env",
)

shared_outage_tests(
    name = "shared_outage",
    env = "@nhnet_env",
)

shared_tensorflow_tests(
    name = "shared_tensorflow",
    env = "@nhnet_env",
)

image_test(
    name = "image_test",
    image = "//apps/nhnet:image",
)

benchmark_tests(
    name = "benchmark",
    compare = "//apps/nhnet/benchmark:compare",
    env = "@nhnet_env",
)
