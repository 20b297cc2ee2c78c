load("//tools/py:defs.bzl", "py_binary")

package(default_visibility = ["//apps/gpt2:__subpackages__"])

py_binary(
    name = "compare",
    data = [
        ":ours",
        ":peer",
        "//apps/gpt2/demo",
    ],
    env = "@gpt2_env",
    main = "compare.py",
    deps = [
        "//apps/gpt2:config",
        "//apps/gpt2:data",
        "//apps/gpt2:hugging_face",
        "//apps/gpt2:parameters",
        "//apps/gpt2:plan",
        "//apps/gpt2:trained",
        "//apps/gpt2:vocabulary",
        "//shared:devices",
        "//shared:errors",
        "//shared:settings",
        "//shared:spelling",
        "//shared/benchmark:rounds",
        "//shared/data:sources",
        "//shared/run:options",
        "//shared/tf:quiet",
        "//shared/tf:weights",
    ],
)

py_binary(
    name = "ours",
    env = "@gpt2_env",
    main = "ours.py",
    deps = [
        "//apps/gpt2:config",
        "//apps/gpt2:data",
        "//apps/gpt2:evaluation",
        "//apps/gpt2:examples",
        "//apps/gpt2:sampling",
        "//apps/gpt2:task",
        "//apps/gpt2:trained",
        "//apps/gpt2:vocabulary",
        "//shared/benchmark:contender",
        "//shared/benchmark:our_side",
        "//shared/data:dataset",
        "//shared/data:feed",
        "//shared/data:prepared",
        "//shared/data:sources",
        "//shared/run:options",
        "//shared/storage:files",
        "//shared/tf:job",
        "//shared/tf:weights",
    ],
)

py_binary(
    name = "peer",
    env = "@transformers_peer_env",
    main = "peer.py",
    deps = [
        "//shared/benchmark:contender",
        "//shared/benchmark:torch_peer",
        "//shared/benchmark:turns",
    ],
)
