import shutil

import pytest

from tests.harness import App


@pytest.fixture(scope="session")
def app(params):
    return App.of(params["app"])


@pytest.fixture(scope="session")
def reference(app, tmp_path_factory):
    """The folder of a run that nothing interrupted."""
    folder = tmp_path_factory.mktemp("reference") / "run"
    app.start(folder).succeeds()
    return folder


@pytest.fixture
def finished(reference, tmp_path):
    """A copy of it to spoil."""
    return shutil.copytree(reference, tmp_path / "run")
