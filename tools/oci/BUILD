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

base_layer(
    name = "base",
    locks = [
        "system.conda.lock",
        "//tools/toolchain:python.conda.lock",
    ],
    python = "@image_python",
    tags = ["manual"],
)

base_layer(
    name = "base_python311",
    locks = [
        "system.conda.lock",
        "//third_party/python311:python.conda.lock",
    ],
    python = "@image_python311",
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
