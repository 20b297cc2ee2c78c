import re
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def misfits(requirements, lock):
    lines = (line.split("#")[0].strip() for line in requirements.splitlines())
    wanted = {canonicalize_name(r.name): r for r in map(Requirement, filter(None, lines))}
    problems = []
    for entry in re.split(r"\n(?=\w)", lock.strip()):
        pin = Requirement(entry.split(" \\")[0])
        name, version = canonicalize_name(pin.name), next(iter(pin.specifier)).version
        requirement = wanted.pop(name, None)
        if "--hash=sha256:" not in entry:
            problems.append(f"{name} has no hash")
        if requirement is None:
            if "-r requirements.in" in entry:
                problems.append(f"{name} is no longer required")
        elif version not in requirement.specifier or not requirement.extras <= pin.extras:
            problems.append(f"{pin} does not satisfy {requirement}")
    return problems + [f"{name} is not locked" for name in wanted]


def test_lock_fits_requirements(params):
    package = Path(params["package"])
    found = misfits(*((package / f"requirements.{kind}").read_text() for kind in ("in", "lock")))
    assert not found, f"run: tools/relock {package}"


@pytest.mark.parametrize(
    ("requirements", "problem"),
    [
        ("six>=2", "six==1.0 does not satisfy six>=2"),
        ("six[more]", "six==1.0 does not satisfy six[more]"),
        ("six\nnumpy", "numpy is not locked"),
        ("", "six is no longer required"),
    ],
)
def test_a_stale_lock_is_noticed(requirements, problem):
    lock = "six==1.0 \\\n    --hash=sha256:00\n    # via -r requirements.in\n"
    assert misfits(requirements, lock) == [problem]
