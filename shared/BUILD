load("//tools/py:defs.bzl", "py_library")

package(default_visibility = ["//:apps_and_tests"])

py_library(
    name = "cli",
    srcs = ["cli.py"],
    deps = [
        ":devices",
        ":errors",
        ":log",
        ":usage",
    ],
)

py_library(
    name = "devices",
    srcs = ["devices.py"],
    deps = [":errors"],
)

py_library(
    name = "errors",
    srcs = ["errors.py"],
)

py_library(
    name = "hub",
    srcs = ["hub.py"],
    deps = [
        ":errors",
        "//shared/storage:cache",
        "//shared/storage:files",
    ],
)

py_library(
    name = "log",
    srcs = ["log.py"],
)

py_library(
    name = "settings",
    srcs = ["settings.py"],
    deps = [":errors"],
)

py_library(
    name = "versions",
    srcs = ["versions.py"],
    deps = [":errors"],
)

py_library(
    name = "spelling",
    srcs = ["spelling.py"],
    deps = [":cli"],
)

py_library(
    name = "usage",
    srcs = ["usage.py"],
    deps = [
        ":errors",
        ":settings",
    ],
)
