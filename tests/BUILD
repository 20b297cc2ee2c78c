load("//tools/py:defs.bzl", "py_library")

exports_files([
    "costs.py",
    "promises_test.py",
    "random_kills_test.py",
    "ranks_test.py",
])

py_library(
    name = "harness",
    srcs = [
        "fixtures.py",
        "harness.py",
    ],
    visibility = ["//:apps_and_tests"],
    deps = [
        "//shared:devices",
        "//shared/checkpoints:store",
        "//shared/storage:files",
    ],
)

# What the exported files import.
py_library(
    name = "suite",
    visibility = ["//:apps_and_tests"],
    deps = [
        ":harness",
        "//shared:devices",
        "//shared/checkpoints:store",
        "//shared/data:tfrecord",
        "//shared/run:folder",
        "//shared/storage:cache",
        "//shared/storage:files",
        "//tests/gcs",
    ],
)

py_library(
    name = "accelerators",
    srcs = ["accelerators.py"],
    visibility = ["//:apps_and_tests"],
    deps = ["//shared/tf:step"],
)

py_library(
    name = "benchmarks",
    srcs = ["benchmarks.py"],
    visibility = ["//:apps_and_tests"],
    deps = [
        ":harness",
        "//shared/storage:files",
    ],
)
