load("//tools/py:defs.bzl", "py_binary")

package(default_visibility = ["//apps/t5:__subpackages__"])

py_binary(
    name = "compare",
    data = [
        ":ours",
        ":peer",
        ":stock",
        "//apps/t5/demo",
    ],
    env = "@t5_env",
    main = "compare.py",
    deps = [
        "//apps/t5:config",
        "//apps/t5:data",
        "//apps/t5:examples",
        "//apps/t5:hugging_face",
        "//apps/t5:mesh_folder",
        "//apps/t5:plan",
        "//apps/t5:state",
        "//apps/t5:vocabulary",
        "//shared:cli",
        "//shared:devices",
        "//shared:settings",
        "//shared/benchmark:rounds",
        "//shared/data:prepared",
        "//shared/data:sources",
        "//shared/run:options",
        "//shared/tf:quiet",
    ],
)

py_binary(
    name = "ours",
    env = "@t5_env",
    main = "ours.py",
    deps = [
        "//apps/t5:chat",
        "//apps/t5:config",
        "//apps/t5:data",
        "//apps/t5:evaluation",
        "//apps/t5:examples",
        "//apps/t5:hugging_face",
        "//apps/t5:inference",
        "//apps/t5:job",
        "//apps/t5:mesh",
        "//apps/t5:pretrained",
        "//apps/t5:state",
        "//apps/t5:vocabulary",
        "//shared:settings",
        "//shared/benchmark:contender",
        "//shared/benchmark:our_side",
        "//shared/data:dataset",
        "//shared/data:sources",
        "//shared/run:options",
        "//shared/storage:files",
    ],
)

py_binary(
    name = "stock",
    env = "@t5_env",
    main = "stock.py",
    deps = [
        "//apps/t5:config",
        "//apps/t5:examples",
        "//apps/t5:library",
        "//apps/t5:vocabulary",
        "//shared/benchmark:contender",
        "//shared/tf:quiet",
    ],
)

py_binary(
    name = "peer",
    env = "@transformers_peer_env",
    main = "peer.py",
    deps = [
        "//shared/benchmark:contender",
        "//shared/benchmark:torch_peer",
    ],
)
