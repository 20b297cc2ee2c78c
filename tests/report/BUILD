load("//tools/py:defs.bzl", "py_test")

py_test(
    name = "browser_test",
    timeout = "long",
    data = ["//apps/nhnet:trainer"],
    env = "@browser_env",
    tags = [
        "manual",
        "no-sandbox",
    ],
)
