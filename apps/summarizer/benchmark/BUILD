load("//tools/py:defs.bzl", "py_binary")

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
        "//apps/summarizer:device",
        "//apps/summarizer:environment",
        "//apps/summarizer:pretrained",
        "//apps/summarizer:sources",
        "//shared:cli",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared/benchmark:contender",
        "//shared/benchmark:rounds",
        "//shared/benchmark:timing",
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
        "//apps/summarizer",
        "//apps/summarizer:batching",
        "//apps/summarizer:config",
        "//apps/summarizer:data",
        "//apps/summarizer:device",
        "//apps/summarizer:environment",
        "//apps/summarizer:evaluation",
        "//apps/summarizer:group",
        "//apps/summarizer:model",
        "//apps/summarizer:plan",
        "//apps/summarizer:seq2seq",
        "//apps/summarizer:sources",
        "//apps/summarizer:tokenizer",
        "//apps/summarizer:training",
        "//shared:settings",
        "//shared/benchmark:contender",
        "//shared/benchmark:turns",
    ],
)

py_binary(
    name = "peer",
    env = "@summarizer_env",
    main = "peer.py",
    deps = [
        "//apps/summarizer:batching",
        "//apps/summarizer:config",
        "//apps/summarizer:device",
        "//apps/summarizer:rouge",
        "//apps/summarizer:tokenizer",
        "//shared/benchmark:contender",
        "//shared/benchmark:torch_peer",
        "//shared/benchmark:turns",
    ],
)
