"""The main program of every py_test. `--param=NAME=VALUE` reaches tests as `params[NAME]`."""

import os
import sys
from pathlib import Path

# pytest and hypothesis come last on the path: an app's lock stays free of them, and its pins win.
_PACKAGES = "venv/lib/python{}.{}/site-packages".format(*sys.version_info)
for _location in Path(os.environ["RUNFILES_DIR"]).glob("pytest*_env/location"):
    sys.path += map(str, Path(_location.read_text()).glob(_PACKAGES))

import hypothesis  # noqa: E402
import pytest  # noqa: E402


class BazelPlugin:
    def pytest_addoption(self, parser: pytest.Parser) -> None:
        parser.addoption("--param", action="append", default=[])

    @pytest.fixture(scope="session")
    def params(self, request: pytest.FixtureRequest) -> dict[str, str]:
        return dict(param.split("=", 1) for param in request.config.getoption("--param"))


def main() -> int:
    scratch = os.environ["TEST_TMPDIR"]
    os.environ["TRAINYARD_CACHE"] = f"{scratch}/cache"
    hypothesis.settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, max_examples=40
    )
    hypothesis.settings.load_profile("seeded")
    options = [
        *("-q", "--durations=5", "--import-mode=importlib", "--rootdir=."),
        *("-p", "no:cacheprovider", f"--basetemp={scratch}/pytest"),
    ]
    if results := os.environ.get("XML_OUTPUT_FILE"):
        options.append(f"--junitxml={results}")
    if selection := os.environ.get("TESTBRIDGE_TEST_ONLY"):
        options += ["-k", selection]
    return pytest.main(options + sys.argv[1:], plugins=[BazelPlugin()])


if __name__ == "__main__":
    sys.exit(main())
