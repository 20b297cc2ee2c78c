"""The rules that let a team own its app."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from tools.graph.graph import Graph, app_of, path

# Modules whose package has another name.
_PACKAGES = {
    "absl": "absl-py",
    "gin": "gin-config",
    "google.auth": "google-auth",
    "google.protobuf": "protobuf",
    "runfiles": "bazel-runfiles",
    "yaml": "pyyaml",
}
_PYTHON_RULES = ("py_library", "py_binary", "_pytest_test")


def _imports(source: Path) -> set[str]:
    found: set[str] = set()
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            found.update([str(node.module), *(f"{node.module}.{a.name}" for a in node.names)])
    return found


def _normal(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def _package(module: str) -> str:
    first, *rest = module.split(".")
    name = ".".join([first, *rest[:1]]) if first == "google" else first
    return _normal(_PACKAGES.get(name, name))


def crossings(graph: Graph) -> Iterator[str]:
    """Of targets that reach another app's code, lock or environment."""
    apps = graph.apps
    for label, kind in graph.kinds.items():
        if kind and label.startswith(("//apps/", "//shared")):
            for other in graph.reach([label]):
                if app_of(other) in apps and app_of(other) != app_of(label):
                    yield f"{label} depends on {other}, which belongs to {app_of(other)}."


def _offered(graph: Graph, label: str) -> set[str]:
    """A target's own files. A library that has none stands for its deps."""
    inputs = graph.inputs.get(label, set())
    if graph.kinds.get(label) == "py_library" and not any(each.endswith(".py") for each in inputs):
        return {each for dep in inputs for each in _offered(graph, dep)}
    return {label, *inputs}


def undeclared_modules(graph: Graph, root: Path) -> Iterator[str]:
    for label, kind in graph.kinds.items():
        if kind not in _PYTHON_RULES:
            continue
        direct = graph.inputs[label]
        declared = {path(each) for dep in direct for each in _offered(graph, dep)}
        for source in (path(each) for each in direct if each.endswith(".py")):
            for module in _imports(root / source):
                file = module.replace(".", "/") + ".py"
                if (root / file).exists() and file not in declared:
                    yield f"{source} imports {module}, which is not among the deps of {label}."


def undeclared_packages(graph: Graph, root: Path) -> Iterator[str]:
    """In what an app's commands run: all that its image holds."""
    own = {entry.name for entry in root.iterdir() if entry.is_dir()}
    for app in graph.apps:
        lines = (root / "apps" / app / "requirements.in").read_text()
        declared = set(map(_normal, re.findall(r"^[\w.-]+", lines, re.MULTILINE)))
        used = map(path, graph.reach([f"//apps/{app}:image"]))
        for source in (name for name in used if re.fullmatch(r"(apps|shared)/.*\.py", name)):
            for module in _imports(root / source):
                is_ours = module.split(".")[0] in {*own, *sys.stdlib_module_names}
                if not is_ours and module != "google" and _package(module) not in declared:
                    lacking = f"apps/{app}/requirements.in lacks"
                    yield f"{source} imports {_package(module)}, which {lacking}."


def violations(graph: Graph, root: Path) -> list[str]:
    return sorted(
        {*crossings(graph), *undeclared_modules(graph, root), *undeclared_packages(graph, root)}
    )
