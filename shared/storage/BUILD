load("//tools/py:defs.bzl", "py_library")

package(default_visibility = ["//:apps_and_tests"])

py_library(
    name = "cache",
    srcs = ["cache.py"],
    deps = [
        ":disk",
        ":file",
        ":files",
        ":gcs",
        "//shared:log",
    ],
)

py_library(
    name = "disk",
    srcs = ["disk.py"],
    deps = [":file"],
)

py_library(
    name = "file",
    srcs = ["file.py"],
)

py_library(
    name = "files",
    srcs = ["files.py"],
    deps = [
        ":disk",
        ":file",
        ":gcs",
        "//shared:errors",
    ],
)

py_library(
    name = "gcs",
    srcs = ["gcs.py"],
    deps = [
        ":disk",
        ":file",
        "//shared:errors",
        "//shared:log",
    ],
)
