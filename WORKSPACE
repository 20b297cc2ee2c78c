workspace(name = "trainyard")

load("//tools/py:env.bzl", "image_files", "py_env")

# Bazel's built-in packages mention these two. Stand-ins keep their downloads out of the build.
local_repository(
    name = "rules_cc",
    path = "third_party/bazel/rules_cc",
)

local_repository(
    name = "remote_coverage_tools",
    path = "third_party/bazel/coverage",
)

# Test-only environments.
py_env(
    name = "pytest_env",
    lock = "//third_party/pytest:requirements.lock",
)

py_env(
    name = "pytest_python311_env",
    lock = "//third_party/pytest:requirements.lock",
    python = "//third_party/python311:python.conda.lock",
)

py_env(
    name = "gcs_emulator_env",
    lock = "//third_party/gcs_emulator:requirements.lock",
)

py_env(
    name = "transformers_peer_env",
    lock = "//third_party/transformers_peer:requirements.lock",
)

py_env(
    name = "nhnet_peer_env",
    lock = "//third_party/nhnet_peer:requirements.lock",
)

py_env(
    name = "deploy_tools_env",
    conda_lock = "//third_party/deploy_tools:programs.conda.lock",
    lock = "//third_party/deploy_tools:requirements.lock",
)

py_env(
    name = "browser_env",
    conda_lock = "//third_party/browser:browser.conda.lock",
    lock = "//third_party/browser:requirements.lock",
)

py_env(
    name = "charts_env",
    lock = "//third_party/charts:requirements.lock",
)

# What images hold besides an app's packages.
image_files(
    name = "image_python",
    conda_lock = "//tools/toolchain:python.conda.lock",
    used_at = "/opt/python",
)

image_files(
    name = "image_python311",
    conda_lock = "//third_party/python311:python.conda.lock",
    used_at = "/opt/python",
)

image_files(
    name = "image_system",
    conda_lock = "//tools/oci:system.conda.lock",
    used_at = "/opt/system",
)

image_files(
    name = "summarizer_image_compiler",
    conda_lock = "//apps/summarizer:compiler.conda.lock",
    used_at = "/opt/environment/conda",
)

# One environment per app.
py_env(
    name = "deberta_env",
    build_variables = {
        "HOROVOD_CUDA_HOME": "",
        "HOROVOD_GPU_OPERATIONS": "",
        "HOROVOD_NCCL_HOME": "",
        "HOROVOD_WITHOUT_MPI": "1",
        "HOROVOD_WITHOUT_MXNET": "1",
        "HOROVOD_WITHOUT_PYTORCH": "1",
        "HOROVOD_WITH_GLOO": "1",
        "HOROVOD_WITH_MPI": "",
        "HOROVOD_WITH_TENSORFLOW": "1",
    },
    compile = ["horovod"],
    conda_lock = "//apps/deberta:compiler.conda.lock",
    cuda_lock = "//apps/deberta:cuda.lock",
    lock = "//apps/deberta:requirements.lock",
    python = "//third_party/python311:python.conda.lock",
)

py_env(
    name = "gpt2_env",
    cuda_lock = "//apps/gpt2:cuda.lock",
    lock = "//apps/gpt2:requirements.lock",
)

py_env(
    name = "nhnet_env",
    cuda_lock = "//apps/nhnet:cuda.lock",
    lock = "//apps/nhnet:requirements.lock",
)

py_env(
    name = "summarizer_env",
    conda_lock = "//apps/summarizer:compiler.conda.lock",
    lock = "//apps/summarizer:requirements.lock",
)

py_env(
    name = "t5_env",
    cuda_lock = "//apps/t5:cuda.lock",
    lock = "//apps/t5:requirements.lock",
    patches = [
        "//third_party/patches:mesh_tensorflow_conversion.patch",
        "//third_party/patches:t5_without_torch.patch",
    ],
    python = "//third_party/python311:python.conda.lock",
)
