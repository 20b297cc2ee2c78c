load("//tools/py:defs.bzl", "py_library")

package(default_visibility = ["//:apps_and_tests"])

py_library(
    name = "dataset",
    srcs = ["dataset.py"],
    deps = [
        ":fingerprint",
        ":rows",
        ":shuffle",
        ":tfrecord",
        "//shared:errors",
        "//shared/storage:cache",
        "//shared/storage:disk",
        "//shared/storage:file",
        "//shared/storage:files",
    ],
)

py_library(
    name = "feed",
    srcs = ["feed.py"],
    deps = [
        ":dataset",
        "//shared/storage:files",
    ],
)

py_library(
    name = "fingerprint",
    srcs = ["fingerprint.py"],
    deps = [
        "//shared/storage:cache",
        "//shared/storage:file",
        "//shared/storage:files",
    ],
)

py_library(
    name = "packing",
    srcs = ["packing.py"],
)

py_library(
    name = "prepared",
    srcs = ["prepared.py"],
    deps = [
        ":tfrecord",
        "//shared:versions",
        "//shared/storage:cache",
        "//shared/storage:disk",
        "//shared/storage:file",
        "//shared/storage:files",
    ],
)

py_library(
    name = "rows",
    srcs = ["rows.py"],
    deps = [
        "//shared:errors",
        "//shared:log",
    ],
)

py_library(
    name = "sources",
    srcs = ["sources.py"],
    deps = [
        ":fingerprint",
        ":prepared",
        ":tfrecord",
        "//shared:errors",
        "//shared/storage:file",
        "//shared/storage:files",
    ],
)

py_library(
    name = "text",
    srcs = ["text.py"],
    deps = [
        ":rows",
        "//shared:errors",
        "//shared/storage:cache",
        "//shared/storage:file",
        "//shared/storage:files",
    ],
)

py_library(
    name = "tfrecord",
    srcs = ["tfrecord.py"],
    deps = [
        ":rows",
        "//shared/storage:file",
        "//shared/storage:files",
        "//shared/storage:gcs",
    ],
)

py_library(
    name = "lines",
    srcs = ["lines.py"],
    deps = [
        ":dataset",
        ":prepared",
        ":rows",
        ":sources",
        ":text",
        "//shared:errors",
    ],
)

py_library(
    name = "survey",
    srcs = ["survey.py"],
    deps = ["//shared/run:progress"],
)

py_library(
    name = "shuffle",
    srcs = ["shuffle.py"],
)

py_library(
    name = "word_cache",
    srcs = ["word_cache.py"],
)
