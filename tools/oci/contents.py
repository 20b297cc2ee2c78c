"""What each layer of an image holds."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tools.oci.layer import Entries, Folder, Link, Script

USER = 65532
PYTHON = "/opt/environment/venv/bin/python"
# They hold times or paths of the machine that installed them.
_INSTALLERS_FILES = re.compile(r"__pycache__|conda-meta|uv_\w+\.json|direct_url\.json|.*\.pyc")
_CODE = "app/trainyard"


def _tree(source: Path, at: str, without: Iterable[str] = ()) -> Entries:
    entries: Entries = {}
    skipped = {source / name for name in without}
    for folder, folders, files in os.walk(source):
        found = [Path(folder, name) for name in folders + files]
        found = [p for p in found if p not in skipped and not _INSTALLERS_FILES.fullmatch(p.name)]
        folders[:] = [path.name for path in found if path.is_dir()]
        for path in found:
            name = f"{at}/{path.relative_to(source)}"
            if path.is_symlink():
                entries[name] = Link(os.readlink(path))
            elif path.is_file():
                entries[name] = path
    return entries


def base(python: Path, system: Path) -> Entries:
    sysroot = "x86_64-conda-linux-gnu/sysroot"
    manuals = ("share/doc", "share/info", "share/man", "share/locale", "man")
    entries = _tree(python / "conda", "opt/python", manuals)
    entries |= _tree(
        system / "conda", "opt/system", [*manuals, "include", "x86_64-conda-linux-gnu"]
    )
    runtime = _tree(system / "conda" / sysroot / "lib64", "usr/lib64", ["gconv", "audit"])
    entries |= {name: entry for name, entry in runtime.items() if ".so" in name}
    # Wheels count on the system for these.
    for library in ("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1", "libgomp.so.1"):
        entries[f"usr/lib64/{library}"] = Link(f"/opt/python/lib/{library}")
    return entries | {
        "lib64": Link("usr/lib64"),
        "bin": Link("usr/bin"),
        "usr/bin/sh": Link("/opt/system/bin/bash"),
        "usr/bin/bash": Link("/opt/system/bin/bash"),
        "usr/bin/env": Link("/opt/system/bin/env"),
        # NVIDIA's container hook and Triton both call it.
        "sbin/ldconfig": system / "conda" / sysroot / "sbin/ldconfig",
        "etc/ssl/certs/ca-certificates.crt": Link("/opt/python/ssl/cacert.pem"),
        "etc/passwd": f"root:x:0:0::/:/bin/sh\ntrainyard:x:{USER}:{USER}::/tmp:/bin/sh\n".encode(),
        "etc/group": f"root:x:0:\ntrainyard:x:{USER}:\n".encode(),
        "etc/hosts": b"127.0.0.1 localhost\n",
        "tmp": Folder(0o1777),
        "work": Folder(0o1777),
        "dev": Folder(),
        "proc": Folder(),
        "sys": Folder(),
    }


def packages(environment: Path, compiler: Path | None = None) -> Entries:
    venv, at = environment / "venv", "opt/environment/venv"
    entries = _tree(venv / "lib", f"{at}/lib")
    for name, entry in entries.items():
        if name.endswith(".dist-info/RECORD") and isinstance(entry, Path):
            entries[name] = _portable_record(entry)
    for program in (venv / "bin").iterdir():
        if program.is_file() and not program.is_symlink() and os.access(program, os.X_OK):
            entries[f"{at}/bin/{program.name}"] = _portable_program(program, environment)
    entries[PYTHON[1:]] = entries[f"{at}/bin/python3"] = Link("/opt/python/bin/python3")
    entries[f"{at}/pyvenv.cfg"] = b"home = /opt/python/bin\ninclude-system-site-packages = false\n"
    return entries | (_tree(compiler / "conda", "opt/environment/conda") if compiler else {})


def _portable_record(record: Path) -> bytes:
    """Without the hashes of scripts, which name the environment's path."""
    rows = sorted(record.read_text().splitlines(keepends=True))
    names = ((row, row.partition(",")[0]) for row in rows)
    kept = (
        row
        for row, name in names
        if not name.startswith("../") and not _INSTALLERS_FILES.fullmatch(name.rpartition("/")[2])
    )
    return "".join(kept).encode()


def _portable_program(program: Path, environment: Path) -> Path | Script:
    content = program.read_bytes()
    if not content.startswith(b"#!") or bytes(environment) not in content:
        return program
    # For a long path, or one with spaces, uv writes a header of three lines.
    body = re.sub(r"\A#!.*\n('''exec'.*\n' '''\n)?", "", content.decode())
    return Script(f"#!{PYTHON}\n{body}")


def package_list(locks: Iterable[str]) -> bytes:
    listed: list[dict[str, Any]] = []
    for lock in map(Path, locks):
        if lock.name.endswith(".conda.lock"):
            found = [(p["name"], p["version"], [p["sha256"]]) for p in json.loads(lock.read_text())]
        else:
            entries = re.findall(
                r"^([\w.-]+)(?:\[.*\])?==(\S+)(.*(?:\n .*)*)", lock.read_text(), re.M
            )
            found = [
                (name, version, re.findall(r"sha256:(\w+)", rest))
                for name, version, rest in entries
            ]
        source = "conda-forge" if lock.name.endswith(".conda.lock") else "PyPI"
        listed += [
            {"name": n, "version": v, "source": source, "sha256": hashes} for n, v, hashes in found
        ]
    return json.dumps(listed, indent=1).encode() + b"\n"


def code(described: dict[str, Any]) -> Entries:
    entries: Entries = {f"{_CODE}/{name}": Path(path) for name, path in described["files"].items()}
    for command, main in described["commands"].items():
        entries[f"usr/local/bin/{command}"] = Script(
            f'#!/bin/sh\nexec {PYTHON} /{_CODE}/{main} "$@"\n'
        )
    entries["usr/local/bin/rank"] = Script(Path(described["rank"]).read_text())
    entries["app/contents.json"] = package_list(described["locks"])
    return entries
