"""How an app joins the tests that all apps share: their promises, and their benchmarks' fairness."""

load("//tools/py:defs.bzl", "py_binary", "py_test")

def _describe_app(ctx):
    described = {
        "diverging_flags": ctx.attr.diverging_flags,
        "engine": ctx.attr.engine,
        "eval_data": ctx.file.eval_data.short_path,
        "flags": ctx.attr.flags,
        "has_profile": ctx.attr.has_profile,
        "multi_process_flags": ctx.attr.multi_process_flags,
        "other_shape": ctx.attr.other_shape,
        "train_data": ctx.file.train_data.short_path,
        "trainer": ctx.executable.trainer.short_path,
        "volatile_files": ctx.attr.volatile_files,
    }
    out = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(out, json.encode(described))
    runfiles = ctx.runfiles([out, ctx.file.train_data, ctx.file.eval_data] + ctx.files.data)
    runfiles = runfiles.merge(ctx.attr.trainer[DefaultInfo].default_runfiles)
    return [DefaultInfo(files = depset([out]), runfiles = runfiles)]

_app = rule(
    _describe_app,
    attrs = {
        "data": attr.label_list(allow_files = True, doc = "Other files that `flags` name."),
        "diverging_flags": attr.string_list(doc = "Added to a resumed run, they make its loss NaN."),
        "engine": attr.string(doc = "For deploy/rank. None if one process drives all devices."),
        "eval_data": attr.label(allow_single_file = True, mandatory = True),
        "flags": attr.string_list(doc = "A tiny model, with dropout on."),
        "has_profile": attr.bool(default = True, doc = "Whether the trainer has --profile."),
        "multi_process_flags": attr.string_list(doc = "Added when two ranks train together."),
        "other_shape": attr.string(mandatory = True, doc = "--NAME=VALUE for another model."),
        "train_data": attr.label(
            allow_single_file = True,
            mandatory = True,
            doc = "Raw data, little enough for 120 steps to cross an epoch's end.",
        ),
        "trainer": attr.label(executable = True, cfg = "target", mandatory = True),
        "volatile_files": attr.string_list(doc = "Checkpoint files that hold times or paths."),
    },
)

def promise_tests(name, env, more_srcs = [], **app):
    """Makes NAME_test, the manual NAME_random_kills_test, and the benchmark NAME_costs.

    Args:
      name: The prefix of the targets.
      env: The app's environment.
      more_srcs: Further test files that use the same fixtures.
      **app: The attributes of `_app` above.
    """
    _app(name = name, **app)
    common = {"data": [name, "//deploy:rank"], "deps": ["//tests:suite"], "env": env}
    where = "$(rootpath %s)" % name
    py_test(
        name = name + "_test",
        timeout = "eternal",
        srcs = ["//tests:promises_test.py"] + (["//tests:ranks_test.py"] if app.get("engine") else []) + more_srcs,
        args = ["--param=app=" + where],
        **common
    )
    py_test(
        name = name + "_random_kills_test",
        timeout = "eternal",
        srcs = ["//tests:random_kills_test.py"],
        args = ["--param=app=" + where, "-s"],
        tags = ["manual"],
        **common
    )
    py_binary(name = name + "_costs", args = [where], main = "//tests:costs.py", **common)

def benchmark_tests(name, compare, env, data = [], deps = []):
    """Runs NAME_test.py as NAME_test on training, and as the manual NAME_workloads_test on the rest.

    Args:
      name: The prefix of the targets.
      compare: The app's benchmark program.
      env: The app's environment.
      data: Other files that the test reads.
      deps: Other libraries that the test imports.
    """
    common = {
        "data": [compare] + data,
        "deps": ["//tests:benchmarks"] + deps,
        "env": env,
        "srcs": [name + "_test.py"],
        "timeout": "long",
    }
    py_test(name = name + "_test", args = ["--param=workloads=train"], **common)
    py_test(
        name = name + "_workloads_test",
        args = ["--param=workloads=evaluate,predict,preprocess"],
        tags = ["manual"],
        **common
    )
