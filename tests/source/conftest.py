import pytest

from tests.support.tdengine import open_tdengine

SIMULATED = ["model", "socket"]


@pytest.fixture(params=[*SIMULATED, pytest.param("real", marks=pytest.mark.real_tdengine)])
def server(request):
    """Each server that the contract must hold on."""
    with open_tdengine(request.param, request) as server:
        yield server


@pytest.fixture(params=SIMULATED)
def simulated(request):
    """For what a test may not do to a real server, such as kill it."""
    with open_tdengine(request.param, request) as server:
        yield server
