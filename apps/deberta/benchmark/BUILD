load("//tools/py:defs.bzl", "py_binary", "py_library")

package(default_visibility = ["//apps/deberta:__subpackages__"])

py_binary(
    name = "compare",
    data = [
        ":ours",
        ":peer",
        "//apps/deberta/demo",
    ],
    env = "@deberta_env",
    main = "compare.py",
    deps = [
        "//apps/deberta:batching",
        "//apps/deberta:config",
        "//apps/deberta:exporting",
        "//apps/deberta:parameters",
        "//apps/deberta:plan",
        "//shared:cli",
        "//shared:devices",
        "//shared:settings",
        "//shared/benchmark:rounds",
        "//shared/data:rows",
        "//shared/data:sources",
        "//shared/data:text",
        "//shared/run:options",
        "//shared/tf:quiet",
        "//shared/tf:weights",
    ],
)

py_binary(
    name = "ours",
    env = "@deberta_env",
    main = "ours.py",
    deps = [
        "//apps/deberta:batching",
        "//apps/deberta:config",
        "//apps/deberta:data",
        "//apps/deberta:evaluation",
        "//apps/deberta:inspection",
        "//apps/deberta:job",
        "//apps/deberta:origin",
        "//apps/deberta:rows",
        "//apps/deberta:task",
        "//apps/deberta:tokenizer",
        "//shared/benchmark:contender",
        "//shared/benchmark:our_side",
        "//shared/data:dataset",
        "//shared/data:feed",
        "//shared/data:prepared",
        "//shared/data:rows",
        "//shared/data:sources",
        "//shared/run:options",
        "//shared/tf:weights",
    ],
)

py_binary(
    name = "peer",
    env = "@transformers_peer_env",
    main = "peer.py",
    deps = [
        ":reference",
        "//shared/benchmark:contender",
        "//shared/benchmark:torch_peer",
    ],
)

py_binary(
    name = "scaling",
    data = ["//apps/deberta:trainer"],
    env = "@deberta_env",
    main = "scaling.py",
    deps = ["//shared/storage:files"],
)

py_library(
    name = "reference",
    srcs = ["reference.py"],
)
