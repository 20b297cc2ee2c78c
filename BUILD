package_group(
    name = "apps_and_tests",
    packages = [
        "//apps/...",
        "//shared/...",
        "//tests/...",
        "//third_party/...",
        "//tools/benchmarks",
    ],
)

exports_files([".github/workflows/ci.yml"])
