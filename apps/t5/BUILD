load("//tools/oci:defs.bzl", "app_image")
load("//tools/py:defs.bzl", "lock_test", "py_binary", "py_library")

package(default_visibility = ["//apps/t5:__subpackages__"])

py_binary(
    name = "trainer",
    data = ["//apps/t5/demo"],
    env = "@t5_env",
    main = "trainer.py",
    deps = [
        ":config",
        ":original",
        ":plan",
        ":tpu",
        ":training",
        "//shared:cli",
        "//shared:settings",
        "//shared/run:options",
        "//shared/tf:quiet",
    ],
)

py_binary(
    name = "preprocess",
    env = "@t5_env",
    main = "preprocess.py",
    deps = [
        ":config",
        ":data",
        ":plan",
        ":vocabulary",
        "//shared:cli",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared/data:prepared",
        "//shared/data:sources",
        "//shared/run:options",
    ],
)

py_binary(
    name = "predict",
    env = "@t5_env",
    main = "predict.py",
    deps = [
        ":chat",
        ":config",
        ":pretrained",
        "//shared:cli",
        "//shared:settings",
        "//shared/data:rows",
        "//shared/data:text",
        "//shared/run:options",
        "//shared/tf:quiet",
        "//shared/tf:runtime",
    ],
)

py_binary(
    name = "export",
    env = "@t5_env",
    main = "export.py",
    deps = [
        ":config",
        ":hugging_face",
        ":library",
        ":mesh_folder",
        ":pretrained",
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
    actual = "//apps/t5/benchmark:compare",
)

app_image(
    name = "image",
    base = "//tools/oci:base_python311",
    env = "@t5_env",
)

lock_test()

py_library(
    name = "batching",
    srcs = ["batching.py"],
    deps = [
        ":examples",
        ":vocabulary",
        "//shared/data:packing",
    ],
)

py_library(
    name = "chat",
    srcs = ["chat.py"],
    deps = [
        ":batching",
        ":config",
        ":conversations",
        ":decoding",
        ":examples",
        ":inference",
        ":pretrained",
        ":tsv",
        "//shared:log",
        "//shared/data:feed",
        "//shared/data:rows",
        "//shared/data:text",
        "//shared/storage:file",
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
    name = "conversations",
    srcs = ["conversations.py"],
    deps = [
        ":config",
        ":tsv",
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
        ":conversations",
        ":examples",
        ":vocabulary",
        "//shared:errors",
        "//shared:log",
        "//shared/data:dataset",
        "//shared/data:feed",
        "//shared/data:prepared",
        "//shared/data:rows",
        "//shared/data:sources",
        "//shared/run:progress",
        "//shared/storage:file",
    ],
)

py_library(
    name = "decoding",
    srcs = ["decoding.py"],
    deps = [
        ":config",
        ":inference",
        ":vocabulary",
    ],
)

py_library(
    name = "definition",
    srcs = ["definition.py"],
    deps = [
        ":config",
        ":parameters",
        "//shared:errors",
        "//shared:settings",
    ],
)

py_library(
    name = "engine",
    srcs = ["engine.py"],
    deps = [
        ":batching",
        ":config",
        ":definition",
        ":mesh",
        ":mesh_operations",
        ":network",
        ":state",
        ":sublayers",
    ],
)

py_library(
    name = "evaluation",
    srcs = ["evaluation.py"],
    deps = [
        ":batching",
        ":config",
        ":decoding",
        ":examples",
        ":inference",
        ":vocabulary",
        "//shared/data:feed",
        "//shared/run:progress",
        "//shared/run:results",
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
        ":config",
        ":parameters",
        ":state",
        ":vocabulary",
        "//shared:errors",
        "//shared:hub",
        "//shared:settings",
        "//shared/checkpoints:tensors",
        "//shared/storage:files",
    ],
)

py_library(
    name = "inference",
    srcs = ["inference.py"],
    deps = [
        ":batching",
        ":config",
        ":examples",
        ":network",
        ":parameters",
        ":sublayers",
        "//shared/tf:step",
    ],
)

py_library(
    name = "job",
    srcs = ["job.py"],
    deps = [
        ":batching",
        ":config",
        ":engine",
        ":examples",
        ":mesh",
        ":state",
        "//shared:errors",
        "//shared:log",
        "//shared/data:dataset",
        "//shared/data:feed",
        "//shared/run:background",
        "//shared/run:loop",
        "//shared/run:options",
    ],
)

py_library(
    name = "library",
    srcs = ["library.py"],
    deps = [
        ":config",
        ":vocabulary",
    ],
)

py_library(
    name = "mesh",
    srcs = ["mesh.py"],
    deps = [
        ":config",
        "//shared:errors",
        "//shared:log",
        "//shared/tf:runtime",
    ],
)

py_library(
    name = "mesh_folder",
    srcs = ["mesh_folder.py"],
    deps = [
        ":config",
        ":definition",
        ":state",
        ":vocabulary",
        "//shared:errors",
        "//shared/storage:cache",
        "//shared/storage:file",
        "//shared/storage:files",
    ],
)

py_library(
    name = "mesh_operations",
    srcs = ["mesh_operations.py"],
)

py_library(
    name = "network",
    srcs = ["network.py"],
    deps = [
        ":config",
        ":parameters",
        ":sublayers",
    ],
)

py_library(
    name = "original",
    srcs = ["original.py"],
    deps = [
        "//shared:errors",
        "//shared:settings",
        "//shared/storage:files",
    ],
)

py_library(
    name = "plan",
    srcs = ["plan.py"],
    deps = [
        ":config",
        ":conversations",
        ":data",
        ":original",
        ":pretrained",
        ":state",
        ":vocabulary",
        "//shared:errors",
        "//shared:settings",
        "//shared/data:sources",
        "//shared/run:description",
        "//shared/run:folder",
        "//shared/run:options",
        "//shared/storage:files",
    ],
)

py_library(
    name = "pretrained",
    srcs = ["pretrained.py"],
    deps = [
        ":config",
        ":definition",
        ":hugging_face",
        ":mesh_folder",
        ":parameters",
        ":state",
        ":vocabulary",
        "//shared:errors",
        "//shared:hub",
        "//shared:log",
        "//shared:settings",
        "//shared/checkpoints:fit",
        "//shared/data:fingerprint",
        "//shared/data:prepared",
        "//shared/run:folder",
        "//shared/storage:files",
        "//shared/tf:quiet",
    ],
)

py_library(
    name = "state",
    srcs = ["state.py"],
    deps = ["//shared/checkpoints:tensors"],
)

py_library(
    name = "sublayers",
    srcs = ["sublayers.py"],
    deps = [
        ":batching",
        ":config",
        ":parameters",
        ":vocabulary",
        "//shared/tf:attention",
        "//shared/tf:layers",
    ],
)

py_library(
    name = "tpu",
    srcs = ["tpu.py"],
    deps = [
        ":config",
        ":definition",
        ":evaluation",
        ":inference",
        ":library",
        ":mesh",
        ":mesh_folder",
        ":plan",
        ":pretrained",
        ":vocabulary",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared/run:description",
        "//shared/run:folder",
        "//shared/run:results",
        "//shared/storage:cache",
        "//shared/storage:files",
    ],
)

py_library(
    name = "training",
    srcs = ["training.py"],
    deps = [
        ":config",
        ":evaluation",
        ":inference",
        ":job",
        ":mesh",
        ":plan",
        ":state",
        ":vocabulary",
        "//shared:devices",
        "//shared/data:survey",
        "//shared/run:description",
        "//shared/run:loop",
        "//shared/run:outcome",
        "//shared/run:results",
        "//shared/tf:job",
    ],
)

py_library(
    name = "vocabulary",
    srcs = ["vocabulary.py"],
    deps = [
        "//shared:errors",
        "//shared:hub",
        "//shared/data:packing",
        "//shared/storage:files",
    ],
)

py_library(
    name = "parameters",
    srcs = ["parameters.py"],
    deps = [":config"],
)

py_library(
    name = "tsv",
    srcs = ["tsv.py"],
    deps = [
        "//shared/data:rows",
        "//shared/data:text",
        "//shared/storage:file",
    ],
)
