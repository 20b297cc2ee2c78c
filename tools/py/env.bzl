"""One environment per lock. Bazel fetches it only when a target that uses it is built."""

def _py_env(repository):
    toolchain = repository.getenv("TRAINYARD_TOOLCHAIN") or fail("Run Bazel as tools/bazel.")
    command = [
        toolchain + "/python/bin/python3",
        "-I",
        repository.path(repository.attr._installer),
        "environment",
        toolchain,
    ]
    for name in ["lock", "conda_lock"]:
        label = getattr(repository.attr, name)
        if label:
            repository.watch(label)
            command += ["--" + name, repository.path(label)]
    for patch in repository.attr.patches:
        repository.watch(patch)
        command += ["--patch", repository.path(patch)]
    for package in repository.attr.compile:
        command += ["--compile", package]
    for name, default in repository.attr.build_variables.items():
        # An empty default leaves a variable unset, unless the user sets it.
        value = repository.getenv(name, default)
        if value:
            command += ["--build_variable", "%s=%s" % (name, value)]
    repository.report_progress("Installing the packages of %s (once)" % repository.attr.lock)
    result = repository.execute(command, timeout = 3600)
    if result.return_code:
        fail("Could not install %s:\n%s" % (repository.attr.lock, result.stderr))

    # The one file that Bazel tracks, which keeps runfiles small. It holds the environment's
    # path, and that path changes whenever a lock does.
    folder = result.stdout.strip()
    repository.watch(folder + "/installed")
    repository.file("location", folder, executable = False)
    repository.file("BUILD", """filegroup(
    name = "%s",
    srcs = ["location"],
    visibility = ["//visibility:public"],
)
""" % repository.name)

py_env = repository_rule(
    implementation = _py_env,
    attrs = {
        "build_variables": attr.string_dict(doc = "For `compile`. The user's environment wins."),
        "compile": attr.string_list(doc = "Built from source, with conda_lock's compiler."),
        "conda_lock": attr.label(doc = "conda-forge programs to put first on PATH."),
        "lock": attr.label(mandatory = True, doc = "PyPI packages, locked by hash."),
        "patches": attr.label_list(doc = "Applied in site-packages. The lock must hold patch-ng."),
        "_installer": attr.label(default = "//tools/toolchain:install.py"),
    },
)
