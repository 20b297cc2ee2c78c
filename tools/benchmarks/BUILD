load("//tools/py:defs.bzl", "py_binary", "py_library", "py_test")

py_binary(
    name = "main",
    env = "@charts_env",
    main = "main.py",
    deps = [
        ":commands",
        ":table",
        "//shared/benchmark:contender",
    ],
)

py_test(
    name = "table_test",
    size = "small",
    env = "@charts_env",
    deps = [":table"],
)

py_library(
    name = "table",
    srcs = ["table.py"],
)

py_library(
    name = "commands",
    srcs = ["commands.py"],
    deps = [
        ":table",
        "//shared:errors",
        "//shared/benchmark:timing",
    ],
)
