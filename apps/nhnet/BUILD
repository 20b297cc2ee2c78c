load("//tools/oci:defs.bzl", "app_image")
load("//tools/py:defs.bzl", "lock_test", "py_binary", "py_library")

package(default_visibility = ["//apps/nhnet:__subpackages__"])

py_binary(
    name = "trainer",
    data = ["//apps/nhnet/demo"],
    env = "@nhnet_env",
    main = "trainer.py",
    visibility = [
        "//apps/nhnet:__subpackages__",
        "//tests/report:__pkg__",
    ],
    deps = [
        ":config",
        ":plan",
        ":training",
        "//shared:cli",
        "//shared:settings",
        "//shared/run:options",
        "//shared/tf:options",
        "//shared/tf:quiet",
    ],
)

py_binary(
    name = "preprocess",
    env = "@nhnet_env",
    main = "preprocess.py",
    deps = [
        ":config",
        ":crawl",
        ":data",
        ":plan",
        ":stories",
        ":vocabulary",
        "//shared:cli",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared/data:prepared",
        "//shared/data:sources",
        "//shared/run:options",
        "//shared/storage:files",
    ],
)

py_binary(
    name = "predict",
    env = "@nhnet_env",
    main = "predict.py",
    deps = [
        ":batching",
        ":config",
        ":stories",
        ":trained",
        ":vocabulary",
        "//shared:cli",
        "//shared:settings",
        "//shared/data:feed",
        "//shared/data:rows",
        "//shared/data:text",
        "//shared/run:options",
        "//shared/tf:options",
        "//shared/tf:quiet",
        "//shared/tf:runtime",
        "//shared/tf:step",
    ],
)

py_binary(
    name = "export",
    env = "@nhnet_env",
    main = "export.py",
    deps = [
        ":config",
        ":serving",
        ":trained",
        "//shared:cli",
        "//shared:log",
        "//shared:settings",
        "//shared/run:options",
        "//shared/storage:files",
        "//shared/tf:quiet",
    ],
)

alias(
    name = "benchmark",
    actual = "//apps/nhnet/benchmark:compare",
)

py_library(
    name = "batching",
    srcs = ["batching.py"],
    deps = [
        ":stories",
        "//shared/data:packing",
    ],
)

py_library(
    name = "beam_search",
    srcs = ["beam_search.py"],
    deps = [
        ":config",
        ":model",
        "//shared/data:packing",
        "//shared/tf:attention",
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
        "//shared:errors",
        "//shared:settings",
    ],
)

py_library(
    name = "crawl",
    srcs = ["crawl.py"],
    deps = [
        ":config",
        ":stories",
        "//shared:errors",
        "//shared:log",
        "//shared/data:prepared",
        "//shared/data:rows",
        "//shared/data:text",
        "//shared/run:progress",
        "//shared/storage:file",
        "//shared/storage:files",
    ],
)

py_library(
    name = "data",
    srcs = ["data.py"],
    deps = [
        ":config",
        ":stories",
        ":vocabulary",
        "//shared:errors",
        "//shared:log",
        "//shared/data:dataset",
        "//shared/data:prepared",
        "//shared/data:rows",
        "//shared/data:sources",
        "//shared/run:progress",
        "//shared/storage:cache",
        "//shared/storage:file",
        "//shared/storage:files",
    ],
)

py_library(
    name = "evaluation",
    srcs = ["evaluation.py"],
    deps = [
        ":batching",
        ":beam_search",
        ":config",
        ":model",
        ":scores",
        ":stories",
        ":task",
        ":vocabulary",
        "//shared/data:feed",
        "//shared/run:progress",
        "//shared/run:results",
        "//shared/tf:layers",
        "//shared/tf:step",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "graph_tokenizer",
    srcs = ["graph_tokenizer.py"],
    deps = [":vocabulary"],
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
        ":pretrained",
        ":vocabulary",
        "//shared:errors",
        "//shared:settings",
        "//shared/data:sources",
        "//shared/run:description",
        "//shared/run:folder",
        "//shared/run:options",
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
        "//shared/run:folder",
        "//shared/storage:cache",
        "//shared/storage:files",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "scores",
    srcs = ["scores.py"],
)

py_library(
    name = "serving",
    srcs = ["serving.py"],
    deps = [
        ":batching",
        ":graph_tokenizer",
        ":trained",
        "//shared/data:packing",
    ],
)

py_library(
    name = "stories",
    srcs = ["stories.py"],
    deps = [
        ":config",
        ":vocabulary",
        "//shared:log",
        "//shared/data:rows",
        "//shared/data:text",
        "//shared/data:tfrecord",
        "//shared/storage:file",
    ],
)

py_library(
    name = "task",
    srcs = ["task.py"],
    deps = [
        ":batching",
        ":config",
        ":model",
        ":parameters",
        ":stories",
        "//shared/data:packing",
        "//shared/tf:layers",
        "//shared/tf:optimizers",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "trained",
    srcs = ["trained.py"],
    deps = [
        ":batching",
        ":beam_search",
        ":config",
        ":model",
        ":parameters",
        ":vocabulary",
        "//shared:log",
        "//shared/run:description",
        "//shared/run:folder",
        "//shared/run:options",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "training",
    srcs = ["training.py"],
    deps = [
        ":config",
        ":data",
        ":evaluation",
        ":parameters",
        ":plan",
        ":stories",
        ":task",
        ":vocabulary",
        "//shared:log",
        "//shared/data:dataset",
        "//shared/data:sources",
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
        "//shared/storage:files",
    ],
)

app_image(
    name = "image",
    env = "@nhnet_env",
)

lock_test()
