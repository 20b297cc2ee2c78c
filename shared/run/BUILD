load("//tools/py:defs.bzl", "py_library")

package(default_visibility = ["//:apps_and_tests"])

py_library(
    name = "background",
    srcs = ["background.py"],
)

py_library(
    name = "description",
    srcs = ["description.py"],
    deps = [
        ":folder",
        "//shared:errors",
        "//shared:log",
        "//shared:usage",
        "//shared:versions",
        "//shared/storage:file",
    ],
)

py_library(
    name = "folder",
    srcs = ["folder.py"],
    deps = [
        "//shared:errors",
        "//shared:log",
        "//shared:versions",
        "//shared/checkpoints:store",
        "//shared/storage:file",
        "//shared/storage:files",
    ],
)

py_library(
    name = "loop",
    srcs = ["loop.py"],
    deps = [
        ":background",
        ":description",
        ":folder",
        ":options",
        ":profile",
        ":report",
        ":results",
        ":run",
        "//shared:devices",
        "//shared:errors",
        "//shared:log",
        "//shared/storage:files",
    ],
)

py_library(
    name = "options",
    srcs = ["options.py"],
    deps = [
        ":folder",
        "//shared:errors",
        "//shared:hub",
        "//shared:log",
        "//shared:settings",
        "//shared/storage:files",
    ],
)

py_library(
    name = "progress",
    srcs = ["progress.py"],
    deps = ["//shared:log"],
)

py_library(
    name = "report",
    srcs = ["report.py"],
    data = ["report.html.jinja"],
    deps = [
        ":folder",
        "//shared/storage:files",
    ],
)

py_library(
    name = "results",
    srcs = ["results.py"],
    deps = [
        ":folder",
        "//shared:errors",
        "//shared/data:tfrecord",
        "//shared/storage:disk",
        "//shared/storage:files",
    ],
)

py_library(
    name = "run",
    srcs = ["run.py"],
    deps = [
        ":background",
        ":description",
        ":folder",
        ":options",
        ":progress",
        ":report",
        ":results",
        ":signals",
        ":stalls",
        "//shared:devices",
        "//shared:errors",
        "//shared:log",
        "//shared/checkpoints:ownership",
        "//shared/checkpoints:uploader",
        "//shared/storage:cache",
        "//shared/storage:disk",
        "//shared/storage:files",
        "//shared/storage:gcs",
    ],
)

py_library(
    name = "signals",
    srcs = ["signals.py"],
    deps = ["//shared:errors"],
)

py_library(
    name = "profile",
    srcs = ["profile.py"],
    deps = [
        ":options",
        ":run",
        "//shared:log",
        "//shared/storage:files",
    ],
)

py_library(
    name = "outcome",
    srcs = ["outcome.py"],
    deps = [
        ":folder",
        ":options",
        ":results",
    ],
)

py_library(
    name = "stalls",
    srcs = ["stalls.py"],
)
