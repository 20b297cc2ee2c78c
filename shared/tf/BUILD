load("//tools/py:defs.bzl", "py_library")

package(default_visibility = ["//:apps_and_tests"])

py_library(
    name = "attention",
    srcs = ["attention.py"],
    deps = [
        ":layers",
        "//shared/data:packing",
    ],
)

py_library(
    name = "job",
    srcs = ["job.py"],
    deps = [
        ":layers",
        ":optimizers",
        ":runtime",
        ":step",
        ":weights",
        "//shared:errors",
        "//shared:log",
        "//shared/checkpoints:tensors",
        "//shared/data:dataset",
        "//shared/data:feed",
        "//shared/data:packing",
        "//shared/run:background",
        "//shared/run:loop",
        "//shared/run:options",
        "//shared/run:results",
    ],
)

py_library(
    name = "fusion",
    srcs = ["fusion.py"],
    deps = [":quiet"],
)

py_library(
    name = "layers",
    srcs = ["layers.py"],
    deps = [
        ":fusion",
        ":products",
        ":weights",
    ],
)

py_library(
    name = "matmul_rate",
    srcs = ["matmul_rate.py"],
)

py_library(
    name = "optimizers",
    srcs = ["optimizers.py"],
    deps = [":weights"],
)

py_library(
    name = "options",
    srcs = ["options.py"],
    deps = ["//shared:settings"],
)

py_library(
    name = "products",
    srcs = ["products.py"],
    deps = ["//shared:devices"],
)

py_library(
    name = "quiet",
    srcs = ["quiet.py"],
)

py_library(
    name = "runtime",
    srcs = ["runtime.py"],
    deps = [
        ":options",
        "//shared:devices",
        "//shared:errors",
    ],
)

py_library(
    name = "step",
    srcs = ["step.py"],
    deps = [
        ":fusion",
        ":layers",
        ":optimizers",
        ":runtime",
        ":weights",
    ],
)

py_library(
    name = "weights",
    srcs = ["weights.py"],
    deps = [
        "//shared:errors",
        "//shared/checkpoints:tensors",
    ],
)

py_library(
    name = "logits",
    srcs = ["logits.py"],
)
