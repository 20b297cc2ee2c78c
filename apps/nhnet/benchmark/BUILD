load("//tools/py:defs.bzl", "py_binary", "py_library")

package(default_visibility = ["//apps/nhnet:__subpackages__"])

py_binary(
    name = "compare",
    data = [
        ":initial_weights",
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
        "//shared:devices",
        "//shared:errors",
        "//shared:settings",
        "//shared/benchmark:rounds",
        "//shared/benchmark:timing",
        "//shared/data:prepared",
        "//shared/data:rows",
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
        "//apps/nhnet:batching",
        "//apps/nhnet:config",
        "//apps/nhnet:crawl",
        "//apps/nhnet:evaluation",
        "//apps/nhnet:pretrained",
        "//apps/nhnet:stories",
        "//apps/nhnet:task",
        "//apps/nhnet:trained",
        "//apps/nhnet:vocabulary",
        "//shared/benchmark:contender",
        "//shared/benchmark:our_side",
        "//shared/data:dataset",
        "//shared/run:options",
        "//shared/storage:files",
        "//shared/tf:job",
        "//shared/tf:step",
        "//shared/tf:weights",
    ],
)

py_binary(
    name = "peer",
    env = "@nhnet_peer_env",
    main = "peer.py",
    deps = [
        ":original",
        "//shared/benchmark:contender",
    ],
)

py_binary(
    name = "initial_weights",
    env = "@nhnet_peer_env",
    main = "original.py",
)

py_library(
    name = "original",
    srcs = ["original.py"],
)
