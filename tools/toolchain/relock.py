"""Rewrites NAME.lock for each NAME.in in a folder. NAME.conda.in names conda-forge packages."""

import argparse
import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

import install
import rattler

# The oldest C library that the locked packages must run on.
GLIBC = "2.28"


def _python(source: Path) -> Path:
    """A first line of `# python: NAME` in requirements.in picks the one in third_party/NAME."""
    main = source.with_name("requirements.in") if source.name == "cuda.in" else source
    other = re.match(r"# python: (\w+)", main.read_text())
    lock = (
        Path(__file__).parents[2] / f"third_party/{other[1]}/python.conda.lock" if other else None
    )
    return install.interpreter(Path(os.environ["TRAINYARD_TOOLCHAIN"]), lock)


def lock_pypi(source: Path, upgrade: bool) -> None:
    command = [
        f"{os.environ['TRAINYARD_TOOLCHAIN']}/bazel/bin/uv",
        *("pip", "compile", source.name, "--output-file", source.with_suffix(".lock").name),
        *("--quiet", "--no-header", "--generate-hashes", "--no-strip-extras"),
        *("--python", str(_python(source))),
        *("--python-platform", f"x86_64-manylinux_{GLIBC.replace('.', '_')}"),
    ]
    command.append(
        "--config-file=uv.toml" if source.with_name("uv.toml").exists() else "--no-config"
    )
    if (source.parent / "overrides.txt").exists():
        command += ["--overrides", "overrides.txt"]
    if source.name == "cuda.in":
        # Only what it adds, at versions that fit the app's own lock.
        locked = re.findall(r"^[\w.-]+", source.with_name("requirements.lock").read_text(), re.M)
        command += ["requirements.in", "--constraints", "requirements.lock", "--no-annotate"]
        command += [f"--no-emit-package={name}" for name in locked]
    if upgrade:
        command.append("--upgrade")
    subprocess.run(command, check=True, cwd=source.parent, env={"UV_NATIVE_TLS": "1", **os.environ})
    lock = source.with_suffix(".lock")
    lock.write_text(lock.read_text().partition("\n# The following packages were excluded")[0])


def lock_conda(source: Path) -> None:
    specs = [
        spec for line in source.read_text().splitlines() if (spec := line.split("#")[0].strip())
    ]
    host = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in {"__glibc": GLIBC, "__linux": "4.18", "__unix": "0"}.items()
    ]
    records = asyncio.run(
        rattler.solve(
            ["conda-forge"], specs, platforms=["linux-64", "noarch"], virtual_packages=host
        )
    )
    packages = [
        {
            "name": record.name.normalized,
            "version": str(record.version),
            "build": str(record.build),
            "build_number": record.build_number,
            "subdir": record.subdir,
            "fn": record.file_name,
            "sha256": record.sha256.hex(),
            "size": record.size,
        }
        for record in sorted(records, key=lambda record: record.name.normalized)
    ]
    source.with_suffix(".lock").write_text(json.dumps(packages, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/relock", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--upgrade", action="store_true", help="also move pins that still fit")
    options = parser.parse_args()
    sources = sorted(options.folder.glob("*.in"), key=lambda source: source.name == "cuda.in")
    if not sources:
        parser.error(f"{options.folder} holds no requirements.in")
    for source in sources:
        lock = source.with_suffix(".lock")
        if not source.name.endswith(".conda.in"):
            lock_pypi(source, options.upgrade)
        elif options.upgrade or not lock.exists():
            lock_conda(source)
        else:
            print(f"Kept {lock}; --upgrade solves conda packages again.")
            continue
        print(f"Wrote {lock}")


if __name__ == "__main__":
    main()
