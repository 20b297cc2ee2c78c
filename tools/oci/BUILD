load("//tools/py:defs.bzl", "py_binary", "py_test")
load(":defs.bzl", "base_layer")

package(default_visibility = ["//visibility:public"])

config_setting(
    name = "cuda",
    define_values = {"cuda": "1"},
)

filegroup(
    name = "writer",
    srcs = [
        "contents.py",
        "layer.py",
        "layout.py",
        "write.py",
    ],
)

filegroup(
    name = "base_locks",
    srcs = [
        "system.conda.lock",
        "//tools/toolchain:python.conda.lock",
    ],
)

base_layer(
    name = "base",
    tags = ["manual"],
)

py_binary(
    name = "push",
    env = "@deploy_tools_env",
    main = "push.py",
)

py_test(
    name = "layer_test",
    size = "small",
    data = [":writer"],
    env = "@pytest_env",
)
