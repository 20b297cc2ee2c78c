"""Bazel's targets and what each one reads."""

import dataclasses
import json
import posixpath
import re
from collections.abc import Iterable

# Outside Bazel's graph, but every build goes through them.
_EVERYONES = re.compile(
    r"WORKSPACE|\.python-version|\.bazel\w+|tools/bazel|tools/toolchain/.*|tools/py/env\.bzl|\.ci/.*|\.github/workflows/.*|third_party/bazel/.*"
)


def path(label: str) -> str:
    return posixpath.join(*label.removeprefix("//").split(":"))


def app_of(label: str) -> str | None:
    found = re.match(r"//apps/(\w+)", label) or re.fullmatch(
        r"//external:(\w+?)_(env|image_\w+)", label
    )
    return found[1] if found else None


@dataclasses.dataclass(frozen=True)
class Graph:
    # A file has none, unless it is generated or is a BUILD file that loads others.
    inputs: dict[str, set[str]]
    kinds: dict[str, str]

    @classmethod
    def parse(cls, lines: Iterable[str]) -> Graph:
        """From `bazel query --output=streamed_jsonproto`."""
        inputs, kinds = {}, {}
        for target in map(json.loads, lines):
            [found] = (value for key, value in target.items() if key != "type")
            labels = [*found.get("ruleInput", []), *found.get("subinclude", [])]
            labels += [found["generatingRule"]] if "generatingRule" in found else []
            # An environment stands for the rule in WORKSPACE that installs it.
            inputs[found["name"]] = {
                re.sub(r"^@+(\w+)//.*", r"//external:\1", each) for each in labels
            }
            kinds[found["name"]] = found.get("ruleClass", "")
        return cls(inputs, kinds)

    @property
    def apps(self) -> list[str]:
        return sorted(
            {app for label in self.kinds if label.startswith("//apps/") and (app := app_of(label))}
        )

    def reach(self, labels: Iterable[str]) -> set[str]:
        found, waiting = set(), list(labels)
        while waiting:
            if (label := waiting.pop()) not in found:
                found.add(label)
                waiting += self.inputs.get(label, ())
        return found

    def rules_of(self, app: str) -> list[str]:
        return [
            label
            for label, kind in self.kinds.items()
            if kind and re.match(f"//apps/{app}[/:]", label)
        ]

    def affected(self, changed: Iterable[str], deleted: Iterable[str]) -> list[str]:
        build_files = {path(label) for label in self.kinds if label.endswith(":BUILD")}
        touched = {*changed, *deleted}
        for name in deleted:
            # The graph no longer lists it, but a glob in its package may have.
            while name and posixpath.join(name, "BUILD") not in build_files:
                name = posixpath.dirname(name)
            touched.add(posixpath.join(name, "BUILD") if name else "")
        if any(map(_EVERYONES.fullmatch, touched)):
            return self.apps

        def files(app: str) -> set[str]:
            used = {label for label in self.reach(self.rules_of(app)) if label.startswith("//")}
            return set(
                map(path, used | self.reach(f"{label.split(':')[0]}:BUILD" for label in used))
            )

        return [app for app in self.apps if files(app) & touched]
