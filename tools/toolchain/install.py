"""Installs the toolchain, or one environment of locked packages, into the user's cache.

The host's Python runs this before anything else exists, so it starts from the
standard library alone.
"""

import argparse
import asyncio
import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).parent
COMPILER = HERE / "reproducible_compiler.sh"


def install_once(folder: Path, fill: Callable[[], None]) -> None:
    """Fills `folder` unless that was done. An interrupted attempt is thrown away."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill()
            (folder / "installed").touch()


def install_conda(toolchain: Path, lock: Path, prefix: Path, used_at: str | None = None) -> None:
    """`used_at` is the path that the files will have in an image."""
    sys.path.insert(0, str(toolchain / "rattler"))
    import rattler

    channel = rattler.Channel("conda-forge").base_url
    records = [
        rattler.RepoDataRecord(
            rattler.PackageRecord(
                package["name"],
                package["version"],
                rattler.BuildString(package["build"]),
                package["build_number"],
                package["subdir"],
                sha256=bytes.fromhex(package["sha256"]),
                size=package["size"],
            ),
            package["fn"],
            f"{channel}{package['subdir']}/{package['fn']}",
            channel,
        )
        for package in json.loads(lock.read_text())
    ]
    downloads = toolchain.parent / "conda-packages"
    asyncio.run(
        rattler.install(
            records,
            prefix,
            cache_dir=downloads,
            show_progress=False,
            alternative_target_prefix=used_at,
        )
    )


def install_toolchain(toolchain: Path) -> None:
    print(f"Installing Bazel, a JDK, Python and uv into {toolchain} (once).")
    pip = [sys.executable, "-m", "pip", "install", "-qq", "--only-binary=:all:", "--require-hashes"]
    target = ["--target", str(toolchain / "rattler"), "-r", str(HERE / "bootstrap.lock")]
    subprocess.run(pip + target, check=True)
    for name in ("bazel", "python"):
        install_conda(toolchain, HERE / f"{name}.conda.lock", toolchain / name)


def interpreter(toolchain: Path, lock: Path | None) -> Path:
    """The Python of a conda lock, or the toolchain's own."""
    if lock is None:
        return toolchain / "python/bin/python3"
    folder = toolchain / "pythons" / hashlib.sha256(lock.read_bytes()).hexdigest()[:16]
    install_once(folder, lambda: install_conda(toolchain, lock, folder / "conda"))
    return folder / "conda/bin/python3"


def install_environment(toolchain: Path, folder: Path, options: argparse.Namespace) -> None:
    def uv(*arguments: str | Path, **variables: str) -> None:
        command = [toolchain / "bazel/bin/uv", "--quiet", "--no-config", *arguments]
        defaults = {"UV_NATIVE_TLS": "1", "UV_CACHE_DIR": str(toolchain.parent / "pypi-packages")}
        subprocess.run(command, check=True, cwd=folder, env={**defaults, **os.environ, **variables})

    def install(entries: list[str], *more: str | Path, **variables: str) -> None:
        (folder / "requirements.txt").write_text("\n".join(entries))
        uv(
            *("pip", "install", "-r", folder / "requirements.txt", "--python", folder / "venv"),
            # Tests see the environment read-only, so Python could not cache bytecode later.
            *("--require-hashes", "--no-deps", "--compile-bytecode", *more),
            **variables,
        )

    if options.conda_lock:
        install_conda(toolchain, options.conda_lock, folder / "conda")
    uv("venv", "--python", interpreter(toolchain, options.python_lock), folder / "venv")
    entries = re.split(r"\n(?=\w)", "".join(lock.read_text() for lock in options.lock))
    compiled = [entry for entry in entries if entry.split("==")[0] in options.compile]
    others = [entry for entry in entries if entry not in compiled]
    # Packages that ship only as source are built with locked tools too. uv would split a path to
    # that lock at its spaces.
    shutil.copy(HERE / "build_tools.lock", folder)
    install(others, "--build-constraints", "build_tools.lock")
    if compiled:
        programs, wrappers = folder / "conda/bin", folder / "compilers"
        wrappers.mkdir()
        for name in ("gcc", "g++"):
            shutil.copy(COMPILER, wrappers / name)
        # The compiler's own rules, without conda's addition of a run path into this folder.
        specs = subprocess.check_output([programs / "gcc", "-dumpspecs"])
        (wrappers / "specs").write_bytes(specs)
        install(
            compiled,
            # uv's cache would give back a build that was made with other variables.
            *("--no-build-isolation", "--no-cache"),
            PATH=f"{programs}:{os.environ['PATH']}",
            CC=str(wrappers / "gcc"),
            CXX=str(wrappers / "g++"),
            MAKEFLAGS=f"-j{len(os.sched_getaffinity(0))}",
            **dict(variable.split("=", 1) for variable in options.build_variable),
        )
    python, [packages] = folder / "venv/bin/python", folder.glob("venv/lib/*/site-packages")
    for patch in options.patch:
        # It replaces a file instead of writing into it, so uv's cache of the package stays clean.
        subprocess.run([python, "-m", "patch_ng", "--directory", packages, patch], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["toolchain", "environment", "image_files"])
    parser.add_argument("toolchain", type=Path)
    parser.add_argument("--lock", type=Path, action="append", default=[])
    parser.add_argument("--conda_lock", type=Path)
    parser.add_argument("--location", type=Path, help="gets the path of what was installed")
    parser.add_argument("--python_lock", type=Path)
    parser.add_argument("--used_at", help="of image_files: their path in the image")
    parser.add_argument("--patch", type=Path, action="append", default=[])
    parser.add_argument("--compile", action="append", default=[], help="built against the others")
    parser.add_argument("--build_variable", action="append", default=[], help="NAME=VALUE")
    options = parser.parse_args()
    toolchain = options.toolchain
    if options.what == "toolchain":
        install_once(toolchain, lambda: install_toolchain(toolchain))
        return
    # Named by content, so that clones and output bases share one copy.
    sources = [*options.lock, options.conda_lock, options.python_lock, *options.patch]
    sources += [COMPILER] if options.compile else []
    recipe = b"".join(source.read_bytes() for source in sources if source)
    recipe += "\n".join(options.compile + options.build_variable).encode()
    recipe += (options.used_at or "").encode()
    folder = toolchain / "environments" / hashlib.sha256(recipe).hexdigest()[:16]

    def fill() -> None:
        lock = (options.lock or [options.conda_lock])[0]
        print(f"Installing the packages of {lock.parent.name}/{lock.name} (once).", file=sys.stderr)
        if options.what == "image_files":
            install_conda(toolchain, options.conda_lock, folder / "conda", options.used_at)
        else:
            install_environment(toolchain, folder, options)

    try:
        install_once(folder, fill)
    except subprocess.CalledProcessError:
        sys.exit("The installer's own words are above. The next run starts this set-up again.")
    options.location.write_text(str(folder))


if __name__ == "__main__":
    main()
