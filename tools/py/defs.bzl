"""Python rules. Names and attributes follow rules_python; `env` picks the locked packages."""

ProgramInfo = provider("A py_binary, for images.", fields = ["main"])

def _runfiles(ctx, extra = []):
    return ctx.runfiles(ctx.files.srcs + ctx.files.data + extra).merge_all(
        [target[DefaultInfo].default_runfiles for target in ctx.attr.deps + ctx.attr.data],
    )

def _library(ctx):
    return [DefaultInfo(files = depset(ctx.files.srcs), runfiles = _runfiles(ctx))]

def _program(ctx):
    launcher = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.expand_template(
        template = ctx.file._launcher,
        output = launcher,
        substitutions = {
            "%environment%": ctx.file.env.short_path,
            "%main%": ctx.file.main.short_path,
            "%workspace%": ctx.workspace_name,
        },
        is_executable = True,
    )
    runfiles = _runfiles(ctx, [ctx.file.main, ctx.file.env])
    return [DefaultInfo(executable = launcher, runfiles = runfiles), ProgramInfo(main = ctx.file.main)]

_LIBRARY_ATTRS = {
    "data": attr.label_list(allow_files = True),
    "deps": attr.label_list(),
    "srcs": attr.label_list(allow_files = [".py"]),
}

_PROGRAM_ATTRS = _LIBRARY_ATTRS | {
    "env": attr.label(allow_single_file = True, mandatory = True),
    "main": attr.label(allow_single_file = [".py"], mandatory = True),
    "_launcher": attr.label(allow_single_file = True, default = "//tools/py:launcher.sh.tpl"),
}

py_library = rule(_library, attrs = _LIBRARY_ATTRS)
py_binary = rule(_program, attrs = _PROGRAM_ATTRS, executable = True)
_pytest_test = rule(_program, attrs = _PROGRAM_ATTRS, test = True)

def py_test(name, env, srcs = None, args = [], data = [], **kwargs):
    """Runs pytest on `srcs` (default: NAME.py) in `env`, which need not hold pytest itself."""
    srcs = srcs or [name + ".py"]
    _pytest_test(
        name = name,
        srcs = srcs,
        args = ["$(rootpath %s)" % source for source in srcs] + args,
        data = data + ["@pytest_env", "@pytest_python311_env"],
        env = env,
        main = "//tools/py:run_pytest.py",
        **kwargs
    )

def lock_test(name = "lock_test"):
    """Fails when this package's requirements.lock no longer fits its requirements.in."""
    py_test(
        name = name,
        size = "small",
        srcs = ["//tools/py:lock_test.py"],
        args = ["--param=package=" + native.package_name()],
        data = ["requirements.in", "requirements.lock"],
        env = "@pytest_env",
    )
