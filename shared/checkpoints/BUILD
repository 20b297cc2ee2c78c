load("//tools/py:defs.bzl", "py_library")

package(default_visibility = ["//:apps_and_tests"])

py_library(
    name = "ownership",
    srcs = ["ownership.py"],
    deps = [
        "//shared:errors",
        "//shared:log",
        "//shared/storage:file",
        "//shared/storage:files",
        "//shared/storage:gcs",
    ],
)

py_library(
    name = "store",
    srcs = ["store.py"],
    deps = [
        "//shared:errors",
        "//shared:log",
        "//shared:versions",
        "//shared/storage:cache",
        "//shared/storage:disk",
        "//shared/storage:file",
        "//shared/storage:files",
    ],
)

py_library(
    name = "uploader",
    srcs = ["uploader.py"],
    deps = [
        ":ownership",
        ":store",
        "//shared:log",
        "//shared/storage:files",
    ],
)

py_library(
    name = "tensors",
    srcs = ["tensors.py"],
    deps = ["//shared:errors"],
)

py_library(
    name = "fit",
    srcs = ["fit.py"],
    deps = ["//shared:errors"],
)
