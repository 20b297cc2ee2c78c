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
        "//apps/deberta:names",
        "//apps/deberta:plan",
        "//shared:cli",
        "//shared:devices",
        "//shared:settings",
        "//shared/benchmark:rounds",
        "//shared/run:options",
        "//shared/storage:files",
    ],
)

py_binary(
    name = "ours",
    env = "@deberta_env",
    main = "ours.py",
    deps = [
        "//apps/deberta:batching",
        "//apps/deberta:config",
        "//apps/deberta:job",
        "//apps/deberta:rows",
        "//apps/deberta:task",
        "//shared/benchmark:contender",
        "//shared/data:dataset",
        "//shared/run:options",
        "//shared/tf:matmul_rate",
        "//shared/tf:options",
        "//shared/tf:quiet",
        "//shared/tf:runtime",
    ],
)

py_binary(
    name = "peer",
    env = "@transformers_peer_env",
    main = "peer.py",
    deps = [
        ":reference",
        "//shared/benchmark:contender",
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
