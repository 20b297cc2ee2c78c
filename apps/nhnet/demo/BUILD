load("//tools/py:defs.bzl", "py_binary")

py_binary(
    name = "generate",
    env = "@nhnet_env",
    main = "generate.py",
)

genrule(
    name = "demo",
    outs = [
        "train.jsonl",
        "validation.jsonl",
    ],
    cmd = "$(location :generate) $(OUTS)",
    tools = [":generate"],
    visibility = ["//apps/nhnet:__subpackages__"],
)
