load("//tools/py:defs.bzl", "py_library")

package(default_visibility = ["//:apps_and_tests"])

exports_files(glob(["*_test.py"]))

py_library(
    name = "fake_job",
    srcs = ["fake_job.py"],
    deps = [
        "//shared:devices",
        "//shared/run:description",
        "//shared/run:loop",
        "//shared/run:options",
        "//shared/run:results",
    ],
)

py_library(
    name = "framework_free",
    deps = [
        ":fake_job",
        "//shared:devices",
        "//shared:errors",
        "//shared/checkpoints:ownership",
        "//shared/checkpoints:store",
        "//shared/checkpoints:uploader",
        "//shared/data:dataset",
        "//shared/data:feed",
        "//shared/data:packing",
        "//shared/data:prepared",
        "//shared/data:rows",
        "//shared/data:sources",
        "//shared/data:text",
        "//shared/data:tfrecord",
        "//shared/run:folder",
        "//shared/run:loop",
        "//shared/run:options",
        "//shared/storage:cache",
        "//shared/storage:disk",
        "//shared/storage:files",
        "//shared/storage:gcs",
        "//tests/gcs",
    ],
)

py_library(
    name = "tensorflow",
    deps = [
        "//shared:devices",
        "//shared:errors",
        "//shared/data:packing",
        "//shared/tf:attention",
        "//shared/tf:fusion",
        "//shared/tf:layers",
        "//shared/tf:logits",
        "//shared/tf:optimizers",
        "//shared/tf:options",
        "//shared/tf:products",
        "//shared/tf:runtime",
        "//shared/tf:step",
        "//shared/tf:weights",
    ],
)
