import json

import pytest

from tools.graph import independence
from tools.graph.graph import Graph

RULES = {
    "//shared:log": ["//shared:log.py"],
    "//external:a_env": ["//apps/a:requirements.lock", "//third_party:a.patch"],
    "//apps/a:trainer": ["//apps/a:trainer.py", "//shared:log", "@a_env//:a_env"],
    "//apps/a:image": ["//apps/a:trainer"],
    "//apps/ab:trainer": ["//apps/ab:trainer.py"],
}
LOADS = {"//shared:BUILD": [], "//apps/a:BUILD": [], "//apps/ab:BUILD": ["//tools:rules.bzl"]}


def graph(**more):
    rules = {name: inputs + more.get(name, []) for name, inputs in RULES.items()}
    targets = [
        {"rule": {"name": n, "ruleClass": "py_binary", "ruleInput": i}} for n, i in rules.items()
    ]
    targets += [{"sourceFile": {"name": n, "subinclude": loads}} for n, loads in LOADS.items()]
    return Graph.parse(map(json.dumps, targets))


@pytest.mark.parametrize(
    "changed, deleted, apps",
    [
        (["README.md", "apps/a/README.md"], ["docs/old.md"], []),
        (["shared/log.py"], [], ["a"]),
        (["shared/BUILD"], [], ["a"]),
        (["apps/a/requirements.lock"], [], ["a"]),
        (["third_party/a.patch"], [], ["a"]),
        (["tools/rules.bzl"], [], ["ab"]),
        ([], ["apps/ab/configs/small.json"], ["ab"]),
        (["WORKSPACE"], [], ["a", "ab"]),
        (["tools/toolchain/python.conda.lock"], [], ["a", "ab"]),
    ],
)
def test_affected_apps(changed, deleted, apps):
    assert graph().affected(changed, deleted) == apps


@pytest.fixture
def root(tmp_path):
    for name, text in {
        "shared/log.py": "import logging\nimport tqdm",
        "apps/a/trainer.py": "from absl import flags\nfrom shared import log",
        "apps/a/requirements.in": "absl-py\ntqdm>=4",
        "apps/ab/trainer.py": "",
        "apps/ab/requirements.in": "",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert not independence.violations(graph(), tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "label, other", [("//apps/ab:trainer", "@a_env//:a_env"), ("//shared:log", "//apps/ab:trainer")]
)
def test_reaching_another_app_is_found(root, label, other):
    assert any(
        found.startswith(f"{label} depends")
        for found in independence.violations(graph(**{label: [other]}), root)
    )


def test_undeclared_imports_are_found(root):
    (root / "apps/ab/trainer.py").write_text("from shared.log import log")
    (root / "apps/a/requirements.in").write_text("absl-py")
    assert independence.violations(graph(), root) == [
        "apps/ab/trainer.py imports shared.log, which is not among the deps of //apps/ab:trainer.",
        "shared/log.py imports tqdm, which apps/a/requirements.in lacks.",
    ]
