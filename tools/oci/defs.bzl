"""An OCI image for an app, in three layers that are built apart: base, packages and code."""

load("//tools/py:defs.bzl", "ProgramInfo")

_BaseInfo = provider("A base layer.", fields = ["locks", "python"])

_WRITER = {"_writer": attr.label(default = "//tools/oci:writer")}

def _write(ctx, what, arguments, inputs, outputs):
    # The image's own Python, since it compiles the image's modules.
    python = ctx.attr.base[_BaseInfo].python if hasattr(ctx.attr, "base") else ctx.file.python
    ctx.actions.run_shell(
        command = 'python="$(cat "$1")/conda/bin/python3"; shift; exec "$python" -sBm tools.oci.write "$@"',
        arguments = [python.path, what] + arguments + [output.path for output in outputs],
        inputs = inputs + [python] + ctx.files._writer,
        outputs = outputs,
        # Compiled Python depends on the hash seed. Outside a sandbox, layers are linked, not copied.
        env = {"PATH": "/usr/bin:/bin", "PYTHONHASHSEED": "0"},
        execution_requirements = {"no-cache": "1", "no-sandbox": "1"},
        mnemonic = "Image",
        progress_message = "Writing the %s of %s" % (what, ctx.label),
    )

def _layer(ctx, what, arguments, inputs):
    """Returns the archive and its description."""
    outputs = [ctx.actions.declare_file("%s.%s.%s" % (ctx.label.name, what, kind)) for kind in ["tar.gz", "json"]]
    _write(ctx, what, arguments, inputs, outputs)
    return outputs

def _base(ctx):
    sources = [ctx.file.python, ctx.file._system]
    layer = _layer(ctx, "base", [file.path for file in sources], sources)
    return [DefaultInfo(files = depset(layer)), _BaseInfo(locks = ctx.files.locks, python = ctx.file.python)]

base_layer = rule(
    _base,
    attrs = _WRITER | {
        "locks": attr.label_list(allow_files = True),
        "python": attr.label(allow_single_file = True),
        "_system": attr.label(default = "@image_system", allow_single_file = True),
    },
)

def _image(ctx):
    sources = [ctx.file.env] + ctx.files.compiler
    packages = _layer(ctx, "packages", [",".join([file.path for file in sources])], sources)

    launchers = [program[DefaultInfo].files_to_run.executable for program in ctx.attr.programs]
    runfiles = depset(transitive = [program[DefaultInfo].default_runfiles.files for program in ctx.attr.programs])
    files = [file for file in runfiles.to_list() if file != ctx.file.env and file not in launchers]
    described = ctx.actions.declare_file(ctx.label.name + ".description.json")
    ctx.actions.write(described, json.encode({
        "app": ctx.label.package,
        "commands": {program.label.name: program[ProgramInfo].main.short_path for program in ctx.attr.programs},
        "files": {file.short_path: file.path for file in files},
        "locks": [lock.path for lock in ctx.files.locks + ctx.attr.base[_BaseInfo].locks],
        "rank": ctx.file._rank.path,
    }))
    inputs = [described, ctx.file._rank] + ctx.files.locks + ctx.attr.base[_BaseInfo].locks
    code = _layer(ctx, "code", [described.path], inputs + files)

    layers = ctx.files.base + packages + code
    outputs = [ctx.actions.declare_directory(ctx.label.name), ctx.actions.declare_file(ctx.label.name + ".contents.json")]
    arguments = [described.path, ctx.info_file.path, ",".join([file.path for file in layers])]
    _write(ctx, "layout", arguments, inputs + layers + [ctx.info_file], outputs)
    return [DefaultInfo(files = depset(outputs))]

_app_image = rule(
    _image,
    attrs = _WRITER | {
        "base": attr.label(providers = [_BaseInfo]),
        "compiler": attr.label(allow_single_file = True),
        "env": attr.label(allow_single_file = True, mandatory = True),
        "locks": attr.label_list(allow_files = True),
        "programs": attr.label_list(providers = [ProgramInfo]),
        "_rank": attr.label(default = "//deploy:rank", allow_single_file = True),
    },
)

def app_image(name, env, base = "//tools/oci:base", commands = [], compiler = None):
    """An OCI layout in the folder NAME, and its packages' list in NAME.contents.json.

    Args:
      name: The target's name.
      env: The app's environment.
      base: A base_layer with that environment's Python.
      commands: Further py_binary targets of this package. Call this after the usual four.
      compiler: An image_files of compiler.conda.lock, if the app compiles as it runs.
    """
    usual = [command for command in ["trainer", "preprocess", "predict", "export"] if native.existing_rule(command)]
    _app_image(
        name = name,
        base = base,
        compiler = compiler,
        env = env,
        locks = ["requirements.lock"] + (["compiler.conda.lock"] if compiler else []) + select({
            "//tools/oci:cuda": native.glob(["cuda.lock"], allow_empty = True),
            "//conditions:default": [],
        }),
        programs = usual + commands,
        # Gigabytes, so wildcards leave it out.
        tags = ["manual"],
    )
