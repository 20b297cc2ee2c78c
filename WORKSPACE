workspace(name = "trainyard")

load("//tools/py:env.bzl", "py_env")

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
    name = "gcs_emulator_env",
    lock = "//third_party/gcs_emulator:requirements.lock",
)

py_env(
    name = "tf215_env",
    lock = "//third_party/tf215:requirements.lock",
)

py_env(
    name = "nhnet_peer_env",
    lock = "//third_party/nhnet_peer:requirements.lock",
)

# One environment per app.
py_env(
    name = "nhnet_env",
    lock = "//apps/nhnet:requirements.lock",
)
