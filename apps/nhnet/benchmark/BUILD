load("//tools/py:defs.bzl", "py_binary", "py_library")

package(default_visibility = ["//apps/nhnet:__subpackages__"])

py_binary(
    name = "compare",
    data = [
        ":ours",
        ":peer",
        "//apps/nhnet/demo",
    ],
    env = "@nhnet_env",
    main = "compare.py",
    deps = [
        "//apps/nhnet:config",
        "//apps/nhnet:data",
        "//apps/nhnet:plan",
        "//apps/nhnet:stories",
        "//apps/nhnet:vocabulary",
        "//shared:cli",
        "//shared:settings",
        "//shared/benchmark:rounds",
        "//shared/data:prepared",
        "//shared/data:sources",
        "//shared/run:options",
        "//shared/storage:files",
    ],
)

py_binary(
    name = "ours",
    env = "@nhnet_env",
    main = "ours.py",
    deps = [
        "//apps/nhnet:config",
        "//apps/nhnet:stories",
        "//apps/nhnet:task",
        "//shared/benchmark:contender",
        "//shared/data:dataset",
        "//shared/data:feed",
        "//shared/run:options",
        "//shared/storage:files",
        "//shared/tf:job",
        "//shared/tf:matmul_rate",
        "//shared/tf:options",
        "//shared/tf:quiet",
        "//shared/tf:runtime",
    ],
)

py_binary(
    name = "peer",
    env = "@nhnet_peer_env",
    main = "peer.py",
    deps = [
        ":original",
        "//shared:devices",
        "//shared/benchmark:contender",
    ],
)

py_library(
    name = "original",
    srcs = ["original.py"],
)
