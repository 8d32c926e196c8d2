"""The contract runs on each version that the simulator speaks, and on the real server if there is one."""

import pytest

from tests.support.tdengine import REAL_URL, open_tdengine, versions_for

REAL = pytest.param(("real", None), id="real", marks=pytest.mark.real_tdengine)


def pytest_generate_tests(metafunc):
    versions = versions_for(metafunc.definition)
    models = [("model", version) for version in versions]
    # Sockets are slow, and their protocol hardly differs, so they get only the oldest and newest version.
    sockets = [("socket", version) for version in dict.fromkeys([versions[0], versions[-1]])]
    simulated = [*models, sockets[-1]]
    for name, servers in [
        ("server", [*simulated, REAL]),
        ("simulated", simulated),
        ("tdengine", [("real", None)] if REAL_URL else sockets),
    ]:
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, servers, indirect=True, ids=lambda pair: "-".join(filter(None, pair)))


def _open(request):
    kind, version = request.param
    with open_tdengine(kind, request, version) as server:
        yield server


@pytest.fixture
def server(request):
    """Each server that the contract must hold on."""
    yield from _open(request)


@pytest.fixture
def simulated(request):
    """For what a test may not do to a real server, such as kill it."""
    yield from _open(request)


@pytest.fixture
def tdengine(request):
    """Each server that has a URL."""
    yield from _open(request)
