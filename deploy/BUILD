load("//tools/py:defs.bzl", "py_test")

exports_files([
    "kubernetes.yaml",
    "rank",
    "slurm.sbatch",
])

py_test(
    name = "recipes_test",
    size = "small",
    data = [
        "kubernetes.yaml",
        "slurm.sbatch",
        "//:.github/workflows/ci.yml",
    ],
    env = "@deploy_tools_env",
)
