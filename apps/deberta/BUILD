load("//tools/oci:defs.bzl", "app_image")
load("//tools/py:defs.bzl", "lock_test", "py_binary", "py_library")

package(default_visibility = ["//apps/deberta:__subpackages__"])

py_binary(
    name = "trainer",
    data = ["//apps/deberta/demo"],
    env = "@deberta_env",
    main = "trainer.py",
    deps = [
        ":config",
        ":config_file",
        ":launch",
        ":plan",
        ":training",
        "//shared:cli",
        "//shared:log",
        "//shared:settings",
        "//shared/run:options",
        "//shared/tf:options",
        "//shared/tf:quiet",
    ],
)

py_binary(
    name = "preprocess",
    env = "@deberta_env",
    main = "preprocess.py",
    deps = [
        ":config",
        ":data",
        ":rows",
        ":tokenizer",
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
    env = "@deberta_env",
    main = "predict.py",
    deps = [
        ":config",
        ":inspection",
        ":trained",
        "//shared:cli",
        "//shared:errors",
        "//shared:settings",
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
    env = "@deberta_env",
    main = "export.py",
    deps = [
        ":config",
        ":exporting",
        ":origin",
        ":plan",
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
    actual = "//apps/deberta/benchmark:compare",
)

filegroup(
    name = "configs",
    srcs = glob(["configs/*.json"]),
)

app_image(
    name = "image",
    base = "//tools/oci:base_python311",
    env = "@deberta_env",
)

lock_test()

py_library(
    name = "activations",
    srcs = ["activations.py"],
    deps = [
        "//shared/tf:fusion",
        "//shared/tf:layers",
    ],
)

py_library(
    name = "batching",
    srcs = ["batching.py"],
    deps = [
        ":config",
        ":rows",
        "//shared/data:packing",
    ],
)

py_library(
    name = "config",
    srcs = ["config.py"],
    deps = [
        "//shared:errors",
        "//shared:settings",
        "//shared/data:packing",
        "//shared/storage:files",
    ],
)

py_library(
    name = "config_file",
    srcs = ["config_file.py"],
    deps = [
        ":config",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared/run:options",
        "//shared/storage:files",
        "//shared/tf:options",
    ],
)

py_library(
    name = "data",
    srcs = ["data.py"],
    deps = [
        ":config",
        ":rows",
        ":tokenizer",
        "//shared:errors",
        "//shared:log",
        "//shared/data:dataset",
        "//shared/data:feed",
        "//shared/data:prepared",
        "//shared/data:rows",
        "//shared/data:sources",
        "//shared/data:text",
        "//shared/run:progress",
    ],
)

py_library(
    name = "evaluation",
    srcs = ["evaluation.py"],
    deps = [
        ":batching",
        ":config",
        ":objective",
        ":rows",
        ":tokenizer",
        "//shared/data:feed",
        "//shared/run:progress",
        "//shared/run:results",
        "//shared/tf:step",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "exporting",
    srcs = ["exporting.py"],
    deps = [
        ":config",
        ":names",
        ":parameters",
        ":tokenizer",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared/storage:files",
    ],
)

py_library(
    name = "importing",
    srcs = ["importing.py"],
    deps = [
        ":config",
        ":exporting",
        ":names",
        ":parameters",
        ":tokenizer",
        "//shared:errors",
        "//shared:hub",
        "//shared:settings",
        "//shared/storage:files",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "inspection",
    srcs = ["inspection.py"],
    deps = [
        ":batching",
        ":config",
        ":model",
        ":rows",
        ":tokenizer",
        "//shared/data:rows",
        "//shared/tf:step",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "job",
    srcs = ["job.py"],
    deps = [
        ":objective",
        ":optimizers",
        ":rows",
        ":task",
        "//shared:errors",
        "//shared:log",
        "//shared/data:dataset",
        "//shared/run:background",
        "//shared/run:loop",
        "//shared/run:options",
        "//shared/storage:files",
        "//shared/tf:job",
        "//shared/tf:runtime",
    ],
)

py_library(
    name = "launch",
    srcs = ["launch.py"],
    deps = [
        "//shared:devices",
        "//shared:errors",
    ],
)

py_library(
    name = "model",
    srcs = ["model.py"],
    deps = [
        ":activations",
        ":batching",
        ":config",
        ":parameters",
        ":relative",
        "//shared/data:packing",
        "//shared/tf:attention",
        "//shared/tf:layers",
        "//shared/tf:products",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "names",
    srcs = ["names.py"],
    deps = [
        ":config",
        "//shared:settings",
    ],
)

py_library(
    name = "objective",
    srcs = ["objective.py"],
    deps = [
        ":batching",
        ":config",
        ":model",
        "//shared/tf:layers",
        "//shared/tf:logits",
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
    name = "origin",
    srcs = ["origin.py"],
    deps = [
        ":config",
        ":importing",
        ":parameters",
        ":tokenizer",
        "//shared:errors",
        "//shared:hub",
        "//shared:log",
        "//shared:settings",
        "//shared/checkpoints:fit",
        "//shared/checkpoints:store",
        "//shared/run:description",
        "//shared/run:folder",
        "//shared/storage:files",
        "//shared/tf:quiet",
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
        ":config_file",
        ":data",
        ":origin",
        ":tokenizer",
        "//shared:errors",
        "//shared:hub",
        "//shared:log",
        "//shared:settings",
        "//shared/data:packing",
        "//shared/data:sources",
        "//shared/run:description",
        "//shared/run:folder",
        "//shared/run:options",
        "//shared/storage:files",
        "//shared/tf:options",
    ],
)

py_library(
    name = "ranks",
    srcs = ["ranks.py"],
    deps = [
        "//shared:devices",
        "//shared:errors",
        "//shared/tf:runtime",
    ],
)

py_library(
    name = "relative",
    srcs = ["relative.py"],
    deps = [
        ":config",
        "//shared/tf:attention",
    ],
)

py_library(
    name = "rows",
    srcs = ["rows.py"],
    deps = [
        "//shared:settings",
        "//shared/data:rows",
        "//shared/data:tfrecord",
    ],
)

py_library(
    name = "task",
    srcs = ["task.py"],
    deps = [
        ":batching",
        ":config",
        ":objective",
        ":optimizers",
        ":parameters",
        ":rows",
        "//shared/data:packing",
        "//shared/tf:layers",
        "//shared/tf:optimizers",
        "//shared/tf:weights",
    ],
)

py_library(
    name = "tokenizer",
    srcs = ["tokenizer.py"],
    deps = [
        "//shared:errors",
        "//shared:hub",
        "//shared:settings",
        "//shared/data:word_cache",
        "//shared/storage:cache",
        "//shared/storage:files",
    ],
)

py_library(
    name = "trained",
    srcs = ["trained.py"],
    deps = [
        ":config",
        ":exporting",
        ":origin",
        ":tokenizer",
        "//shared:log",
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
        ":config_file",
        ":evaluation",
        ":job",
        ":parameters",
        ":plan",
        ":ranks",
        ":task",
        ":tokenizer",
        "//shared:errors",
        "//shared:log",
        "//shared/data:survey",
        "//shared/run:description",
        "//shared/run:folder",
        "//shared/run:outcome",
        "//shared/run:results",
        "//shared/storage:files",
        "//shared/tf:job",
        "//shared/tf:runtime",
        "//shared/tf:weights",
    ],
)
