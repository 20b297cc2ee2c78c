"""One environment per lock. Bazel fetches it only when a target that uses it is built."""

def _file_flags(repository, flag, labels):
    flags = []
    for label in labels:
        if label:
            repository.watch(label)
            flags += [flag, repository.path(label)]
    return flags

def _install(repository, what, lock, flags):
    toolchain = repository.getenv("TRAINYARD_TOOLCHAIN") or fail("Run Bazel as tools/bazel.")
    installer = repository.path(repository.attr._installer)
    command = [toolchain + "/python/bin/python3", "-I", installer, what, toolchain] + flags

    # The one file that Bazel tracks, which keeps runfiles small. It holds the environment's
    # path, and that path changes whenever a lock does.
    command += ["--location", repository.path("location")]
    if repository.execute(command, timeout = 3600, quiet = False).return_code:
        fail("Could not install %s." % lock)
    repository.watch(repository.read("location") + "/installed")
    repository.file("BUILD", """filegroup(
    name = "%s",
    srcs = ["location"],
    visibility = ["//visibility:public"],
)
""" % repository.name)

def _py_env(repository):
    attr = repository.attr
    cuda_lock = attr.cuda_lock if attr.cuda_lock and repository.getenv("TRAINYARD_CUDA") else None
    flags = _file_flags(repository, "--lock", [attr.lock, cuda_lock])
    flags += _file_flags(repository, "--conda_lock", [attr.conda_lock])
    flags += _file_flags(repository, "--python_lock", [attr.python])
    flags += _file_flags(repository, "--patch", attr.patches)
    for package in attr.compile:
        flags += ["--compile", package]
    for name, default in attr.build_variables.items():
        # An empty default leaves a variable unset, unless the user sets it.
        value = repository.getenv(name, default)
        if value:
            flags += ["--build_variable", "%s=%s" % (name, value)]
    _install(repository, "environment", attr.lock, flags)

def _image_files(repository):
    flags = _file_flags(repository, "--conda_lock", [repository.attr.conda_lock])
    _install(repository, "image_files", repository.attr.conda_lock, flags + ["--used_at", repository.attr.used_at])

py_env = repository_rule(
    implementation = _py_env,
    attrs = {
        "build_variables": attr.string_dict(doc = "For `compile`. The user's environment wins."),
        "compile": attr.string_list(doc = "Built from source, with conda_lock's compiler."),
        "conda_lock": attr.label(doc = "conda-forge programs to put first on PATH."),
        "cuda_lock": attr.label(doc = "What --config=cuda adds to `lock`."),
        "lock": attr.label(mandatory = True, doc = "PyPI packages, locked by hash."),
        "patches": attr.label_list(doc = "Applied in site-packages. The lock must hold patch-ng."),
        "python": attr.label(doc = "The conda lock of another Python than the toolchain's."),
        "_installer": attr.label(default = "//tools/toolchain:install.py"),
    },
)

image_files = repository_rule(
    implementation = _image_files,
    doc = "conda-forge packages, installed for the path that they will have in an image.",
    attrs = {
        "conda_lock": attr.label(mandatory = True),
        "used_at": attr.string(mandatory = True),
        "_installer": attr.label(default = "//tools/toolchain:install.py"),
    },
)
