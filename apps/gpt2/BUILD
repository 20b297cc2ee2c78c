load("//tools/oci:defs.bzl", "app_image")
load("//tools/py:defs.bzl", "lock_test", "py_binary", "py_library")

package(default_visibility = ["//apps/gpt2:__subpackages__"])

py_binary(
    name = "trainer",
    data = ["//apps/gpt2/demo"],
    env = "@gpt2_env",
    main = "trainer.py",
    deps = [
        ":config",
        ":plan",
        ":training",
        "//shared:settings",
        "//shared:spelling",
        "//shared/run:options",
        "//shared/tf:options",
        "//shared/tf:quiet",
    ],
)

py_binary(
    name = "preprocess",
    env = "@gpt2_env",
    main = "preprocess.py",
    deps = [
        ":config",
        ":data",
        ":plan",
        ":vocabulary",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared:spelling",
        "//shared/data:prepared",
        "//shared/data:rows",
        "//shared/data:sources",
        "//shared/run:options",
        "//shared/storage:files",
    ],
)

py_binary(
    name = "predict",
    env = "@gpt2_env",
    main = "predict.py",
    deps = [
        ":config",
        ":corpus",
        ":sampling",
        ":trained",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared:spelling",
        "//shared/data:feed",
        "//shared/data:rows",
        "//shared/data:text",
        "//shared/run:options",
        "//shared/tf:options",
        "//shared/tf:quiet",
        "//shared/tf:runtime",
        "//shared/tf:weights",
    ],
)

py_binary(
    name = "export",
    env = "@gpt2_env",
    main = "export.py",
    deps = [
        ":hugging_face",
        ":trained",
        "//shared:log",
        "//shared:settings",
        "//shared:spelling",
        "//shared/run:options",
        "//shared/storage:files",
        "//shared/tf:quiet",
    ],
)

alias(
    name = "benchmark",
    actual = "//apps/gpt2/benchmark:compare",
)

py_library(
    name = "batching",
    srcs = ["batching.py"],
    deps = [
        ":examples",
        "//shared/data:packing",
    ],
)

py_library(
    name = "config",
    srcs = ["config.py"],
    deps = [
        "//shared:errors",
        "//shared:settings",
        "//shared/storage:files",
    ],
)

py_library(
    name = "conversion",
    srcs = ["conversion.py"],
    deps = [
        ":config",
        ":vocabulary",
        "//shared:errors",
        "//shared:settings",
    ],
)

py_library(
    name = "corpus",
    srcs = ["corpus.py"],
    deps = [
        ":config",
        ":vocabulary",
        "//shared/data:rows",
        "//shared/data:text",
        "//shared/storage:file",
    ],
)

py_library(
    name = "data",
    srcs = ["data.py"],
    deps = [
        ":config",
        ":corpus",
        ":examples",
        ":vocabulary",
        "//shared:errors",
        "//shared:log",
        "//shared/data:dataset",
        "//shared/data:prepared",
        "//shared/data:rows",
        "//shared/data:sources",
        "//shared/run:progress",
    ],
)

py_library(
    name = "evaluation",
    srcs = ["evaluation.py"],
    deps = [
        ":batching",
        ":config",
        ":examples",
        ":model",
        ":sampling",
        ":vocabulary",
        "//shared/run:progress",
        "//shared/run:results",
        "//shared/tf:step",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "examples",
    srcs = ["examples.py"],
    deps = [
        ":config",
        ":vocabulary",
        "//shared/data:rows",
        "//shared/data:tfrecord",
    ],
)

py_library(
    name = "hugging_face",
    srcs = ["hugging_face.py"],
    deps = [
        ":conversion",
        ":tokenizer_json",
        ":trained",
        ":vocabulary",
        "//shared/storage:files",
    ],
)

py_library(
    name = "model",
    srcs = ["model.py"],
    deps = [
        ":batching",
        ":config",
        "//shared/data:packing",
        "//shared/tf:attention",
        "//shared/tf:layers",
        "//shared/tf:logits",
        "//shared/tf:products",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "optimizers",
    srcs = ["optimizers.py"],
    deps = [
        ":config",
        "//shared/tf:optimizers",
        "//shared/tf:step",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "parameters",
    srcs = ["parameters.py"],
    deps = [
        ":config",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "plan",
    srcs = ["plan.py"],
    deps = [
        ":config",
        ":data",
        ":examples",
        ":pretrained",
        ":vocabulary",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared/data:dataset",
        "//shared/data:sources",
        "//shared/run:description",
        "//shared/run:folder",
        "//shared/run:options",
        "//shared/storage:files",
        "//shared/tf:options",
        "//shared/tf:quiet",
    ],
)

py_library(
    name = "pretrained",
    srcs = ["pretrained.py"],
    deps = [
        ":config",
        ":conversion",
        ":parameters",
        ":vocabulary",
        "//shared:errors",
        "//shared:hub",
        "//shared:log",
        "//shared:settings",
        "//shared/checkpoints:fit",
        "//shared/run:description",
        "//shared/run:folder",
        "//shared/storage:cache",
        "//shared/storage:files",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "sampling",
    srcs = ["sampling.py"],
    deps = [
        ":batching",
        ":config",
        ":model",
        ":vocabulary",
        "//shared/data:packing",
        "//shared/tf:attention",
        "//shared/tf:products",
        "//shared/tf:step",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "task",
    srcs = ["task.py"],
    deps = [
        ":batching",
        ":config",
        ":examples",
        ":model",
        ":optimizers",
        ":parameters",
        "//shared/data:packing",
        "//shared/tf:layers",
        "//shared/tf:optimizers",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "tokenizer_json",
    srcs = ["tokenizer_json.py"],
    deps = [":vocabulary"],
)

py_library(
    name = "trained",
    srcs = ["trained.py"],
    deps = [
        ":config",
        ":conversion",
        ":pretrained",
        ":vocabulary",
        "//shared/run:options",
        "//shared/storage:files",
    ],
)

py_library(
    name = "training",
    srcs = ["training.py"],
    deps = [
        ":config",
        ":evaluation",
        ":parameters",
        ":plan",
        ":task",
        "//shared:log",
        "//shared/data:survey",
        "//shared/run:description",
        "//shared/run:outcome",
        "//shared/run:results",
        "//shared/tf:job",
        "//shared/tf:runtime",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "vocabulary",
    srcs = ["vocabulary.py"],
    deps = [
        "//shared:errors",
        "//shared:hub",
        "//shared/data:word_cache",
        "//shared/storage:files",
    ],
)

app_image(
    name = "image",
    env = "@gpt2_env",
)

lock_test()
