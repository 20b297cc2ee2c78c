load("//tools/py:defs.bzl", "py_binary")

py_binary(
    name = "generate",
    env = "@summarizer_env",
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
    visibility = ["//apps/summarizer:__subpackages__"],
)
