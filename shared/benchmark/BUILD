load("//tools/py:defs.bzl", "py_library")

package(default_visibility = ["//:apps_and_tests"])

py_library(
    name = "contender",
    srcs = ["contender.py"],
)

py_library(
    name = "rounds",
    srcs = ["rounds.py"],
    deps = [
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
    ],
)
