load("//tools/py:defs.bzl", "py_binary", "py_library")

package(default_visibility = ["//apps/summarizer:__subpackages__"])

py_binary(
    name = "compare",
    data = [
        ":ours",
        ":peer",
        "//apps/summarizer:trainer",
    ],
    env = "@summarizer_env",
    main = "compare.py",
    deps = [
        "//apps/summarizer:config",
        "//apps/summarizer:environment",
        "//apps/summarizer:pretrained",
        "//apps/summarizer:sources",
        "//shared:cli",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared/benchmark:rounds",
        "//shared/data:rows",
        "//shared/run:options",
        "//shared/storage:files",
    ],
)

py_binary(
    name = "ours",
    env = "@summarizer_env",
    main = "ours.py",
    deps = [
        ":turns",
        "//apps/summarizer:batching",
        "//apps/summarizer:device",
        "//apps/summarizer:environment",
        "//apps/summarizer:model",
        "//apps/summarizer:plan",
        "//apps/summarizer:training",
        "//shared/benchmark:contender",
    ],
)

py_binary(
    name = "peer",
    env = "@summarizer_env",
    main = "peer.py",
    deps = [
        ":turns",
        "//apps/summarizer:batching",
        "//apps/summarizer:config",
        "//apps/summarizer:device",
        "//apps/summarizer:rouge",
        "//apps/summarizer:tokenizer",
    ],
)

py_library(
    name = "turns",
    srcs = ["turns.py"],
    deps = ["//shared/benchmark:contender"],
)
