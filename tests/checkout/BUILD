load("//tools/py:defs.bzl", "py_binary")

# A program, not a test: it runs Bazel itself, in clones of the last commit.
py_binary(
    name = "checkout",
    data = [
        "checkout_test.py",
        "@pytest_env",
    ],
    env = "@deploy_tools_env",
    main = "main.py",
)
