load("//tools/py:defs.bzl", "py_library")

package(default_visibility = ["//:apps_and_tests"])

py_library(
    name = "contender",
    srcs = ["contender.py"],
    deps = ["//shared:devices"],
)

py_library(
    name = "our_side",
    srcs = ["our_side.py"],
    deps = [
        ":contender",
        "//shared/tf:matmul_rate",
        "//shared/tf:options",
        "//shared/tf:quiet",
        "//shared/tf:runtime",
    ],
)

py_library(
    name = "rounds",
    srcs = ["rounds.py"],
    deps = [
        ":contender",
        "//shared:errors",
        "//shared:log",
        "//shared:settings",
        "//shared/storage:cache",
        "//shared/storage:file",
        "//shared/storage:files",
    ],
)

py_library(
    name = "timing",
    srcs = ["timing.py"],
    deps = ["//shared:errors"],
)

py_library(
    name = "torch_peer",
    srcs = ["torch_peer.py"],
    deps = [":contender"],
)

py_library(
    name = "turns",
    srcs = ["turns.py"],
    deps = [":contender"],
)
