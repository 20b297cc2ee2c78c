"""Name this module in `pytest_plugins` to get these fixtures."""

import uuid

import pytest

from tests.gcs import server


@pytest.fixture(scope="session")
def running_proxy():
    with server.serving() as proxy:
        yield proxy


@pytest.fixture
def proxy(running_proxy):
    running_proxy.heal()
    yield running_proxy
    running_proxy.heal()


@pytest.fixture
def bucket(proxy):
    """An empty gs:// folder."""
    return f"{server.BUCKET}/{uuid.uuid4().hex[:8]}"
