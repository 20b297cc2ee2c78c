load("//tools/py:defs.bzl", "py_library", "py_test")

py_library(
    name = "graph",
    srcs = [
        "graph.py",
        "independence.py",
    ],
)

py_test(
    name = "graph_test",
    size = "small",
    env = "@pytest_env",
    deps = [":graph"],
)
