load("//tools/py:defs.bzl", "py_binary", "py_library")

py_binary(
    name = "emulator",
    env = "@gcs_emulator_env",
    main = "emulator.py",
)

py_library(
    name = "gcs",
    srcs = [
        "fixtures.py",
        "server.py",
    ],
    data = [":emulator"],
    visibility = ["//:apps_and_tests"],
    deps = [
        "//shared:devices",
        "//shared/storage:files",
    ],
)
