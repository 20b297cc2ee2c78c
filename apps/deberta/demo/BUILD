load("//tools/py:defs.bzl", "py_binary")

py_binary(
    name = "generate",
    env = "@deberta_env",
    main = "generate.py",
)

genrule(
    name = "demo",
    outs = [
        "train.txt",
        "validation.txt",
    ],
    cmd = "$(location :generate) $(OUTS)",
    tools = [":generate"],
    visibility = ["//apps/deberta:__subpackages__"],
)
