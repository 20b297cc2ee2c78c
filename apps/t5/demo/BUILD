load("//tools/py:defs.bzl", "py_binary")

py_binary(
    name = "generate",
    env = "@t5_env",
    main = "generate.py",
)

genrule(
    name = "demo",
    outs = [
        "train.tsv",
        "validation.tsv",
    ],
    cmd = "$(location :generate) $(OUTS)",
    tools = [":generate"],
    visibility = ["//apps/t5:__subpackages__"],
)
