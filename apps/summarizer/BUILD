load("//tools/oci:defs.bzl", "app_image")
load("//tools/py:defs.bzl", "lock_test", "py_binary", "py_library")

package(default_visibility = ["//apps/summarizer:__subpackages__"])

py_binary(
    name = "trainer",
    data = ["//apps/summarizer/demo"],
    env = "@summarizer_env",
    main = "trainer.py",
    deps = [
        ":config",
        ":environment",
        ":plan",
        ":torchrun",
        ":training",
        "//shared:cli",
        "//shared:settings",
        "//shared/run:options",
    ],
)

py_binary(
    name = "preprocess",
    env = "@summarizer_env",
    main = "preprocess.py",
    deps = [
        ":config",
        ":data",
        ":environment",
        ":model",
        ":pretrained",
        ":sources",
        ":tokenizer",
        "//shared:cli",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared/data:prepared",
        "//shared/run:options",
        "//shared/storage:files",
    ],
)

py_binary(
    name = "predict",
    env = "@summarizer_env",
    main = "predict.py",
    deps = [
        ":config",
        ":environment",
        ":pretrained",
        ":sources",
        ":summarizer",
        "//shared:cli",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared/data:feed",
        "//shared/data:rows",
        "//shared/data:text",
        "//shared/run:folder",
        "//shared/run:options",
    ],
)

py_binary(
    name = "export",
    env = "@summarizer_env",
    main = "export.py",
    deps = [
        ":config",
        ":final",
        "//shared:cli",
        "//shared:log",
        "//shared:settings",
        "//shared/run:folder",
        "//shared/run:options",
    ],
)

py_binary(
    name = "launch",
    data = [":trainer"],
    env = "@summarizer_env",
    main = "launch.py",
    deps = [":environment"],
)

py_library(
    name = "batching",
    srcs = ["batching.py"],
    deps = [
        "//shared/data:packing",
        "//shared/data:shuffle",
    ],
)

py_library(
    name = "callbacks",
    srcs = ["callbacks.py"],
    deps = [
        ":evaluation",
        ":group",
        ":saving",
        ":seq2seq",
        "//shared/run",
        "//shared/run:loop",
        "//shared/run:profile",
    ],
)

py_library(
    name = "config",
    srcs = ["config.py"],
    deps = [
        "//shared:settings",
        "//shared/storage:files",
    ],
)

py_library(
    name = "data",
    srcs = ["data.py"],
    deps = [
        ":config",
        ":sources",
        ":tokenizer",
        "//shared:errors",
        "//shared:log",
        "//shared/data:feed",
        "//shared/data:prepared",
        "//shared/data:rows",
        "//shared/run:progress",
        "//shared/storage:cache",
    ],
)

py_library(
    name = "device",
    srcs = ["device.py"],
    deps = [
        ":batching",
        ":kernels",
        ":model",
        "//shared:devices",
        "//shared:errors",
        "//shared:log",
    ],
)

py_library(
    name = "environment",
    srcs = ["environment.py"],
    deps = [
        "//shared:devices",
        "//shared:log",
        "//shared/storage:cache",
    ],
)

py_library(
    name = "evaluation",
    srcs = ["evaluation.py"],
    deps = [
        ":batching",
        ":data",
        ":device",
        ":generation",
        ":group",
        ":model",
        ":rouge",
        ":tokenizer",
        "//shared/data:feed",
        "//shared/run:progress",
        "//shared/run:results",
    ],
)

py_library(
    name = "final",
    srcs = ["final.py"],
    data = ["card.md.jinja"],
    deps = [
        ":config",
        ":pretrained",
        "//shared:hub",
        "//shared:settings",
        "//shared/run:folder",
        "//shared/storage:files",
    ],
)

py_library(
    name = "generation",
    srcs = ["generation.py"],
    deps = [
        ":batching",
        ":device",
        ":greedy",
        ":model",
    ],
)

py_library(
    name = "greedy",
    srcs = ["greedy.py"],
    deps = [
        ":model",
    ],
)

py_library(
    name = "group",
    srcs = ["group.py"],
    deps = [
        "//shared:devices",
        "//shared:errors",
        "//shared/storage:files",
    ],
)

py_library(
    name = "kernels",
    srcs = ["kernels.py"],
)

py_library(
    name = "model",
    srcs = ["model.py"],
    deps = [
        ":batching",
        ":config",
        ":kernels",
        ":pretrained",
        "//shared:errors",
    ],
)

py_library(
    name = "original",
    srcs = ["original.py"],
    deps = [
        ":config",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared/storage:files",
    ],
)

py_library(
    name = "plan",
    srcs = ["plan.py"],
    deps = [
        ":config",
        ":data",
        ":environment",
        ":model",
        ":original",
        ":pretrained",
        ":sources",
        ":tokenizer",
        ":zero",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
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
        "//shared:errors",
        "//shared:hub",
        "//shared/run:folder",
        "//shared/storage:cache",
        "//shared/storage:files",
    ],
)

py_library(
    name = "rouge",
    srcs = ["rouge.py"],
    deps = ["//shared:log"],
)

py_library(
    name = "saving",
    srcs = ["saving.py"],
    deps = [
        ":batching",
        ":group",
        ":model",
        ":pretrained",
        ":seq2seq",
        "//shared:errors",
        "//shared/checkpoints:tensors",
        "//shared/run:background",
        "//shared/storage:files",
    ],
)

py_library(
    name = "seq2seq",
    srcs = ["seq2seq.py"],
    deps = [
        ":batching",
        ":device",
        ":environment",
        ":kernels",
        ":model",
        ":plan",
        "//shared:devices",
        "//shared:errors",
        "//shared:log",
    ],
)

py_library(
    name = "sources",
    srcs = ["sources.py"],
    deps = [
        "//shared:errors",
        "//shared/data:fingerprint",
        "//shared/data:prepared",
        "//shared/data:rows",
        "//shared/data:text",
        "//shared/storage:cache",
        "//shared/storage:file",
        "//shared/storage:files",
    ],
)

py_library(
    name = "summarizer",
    srcs = ["summarizer.py"],
    deps = [
        ":batching",
        ":config",
        ":device",
        ":generation",
        ":model",
        ":tokenizer",
        "//shared/data:feed",
    ],
)

py_library(
    name = "tokenizer",
    srcs = ["tokenizer.py"],
    deps = [
        ":pretrained",
        "//shared/data:word_cache",
        "//shared/storage:cache",
        "//shared/storage:files",
    ],
)

py_library(
    name = "torchrun",
    srcs = ["torchrun.py"],
    deps = [
        ":environment",
        "//shared:devices",
        "//shared:errors",
    ],
)

py_library(
    name = "training",
    srcs = ["training.py"],
    deps = [
        ":callbacks",
        ":device",
        ":evaluation",
        ":final",
        ":group",
        ":model",
        ":plan",
        ":pretrained",
        ":seq2seq",
        "//shared:errors",
        "//shared:log",
        "//shared/data:survey",
        "//shared/run",
        "//shared/run:description",
        "//shared/run:folder",
        "//shared/run:loop",
        "//shared/run:outcome",
        "//shared/run:results",
    ],
)

py_library(
    name = "zero",
    srcs = ["zero.py"],
    data = [
        "deepspeed/zero2.json",
        "deepspeed/zero3.json",
    ],
    deps = [
        "//shared:errors",
        "//shared:log",
        "//shared/storage:files",
    ],
)

alias(
    name = "benchmark",
    actual = "//apps/summarizer/benchmark:compare",
)

app_image(
    name = "image",
    commands = ["launch"],
    compiler = "@summarizer_image_compiler",
    env = "@summarizer_env",
)

lock_test()
