import pytest

from tests.cli.site import Site, Terminal


@pytest.fixture
def terminal(monkeypatch, capsys):
    return Terminal(monkeypatch, capsys)


@pytest.fixture
def site(tdengine, kafka, redis, reader, name, tmp_path, terminal):
    with Site(tdengine, kafka, redis, reader, name, tmp_path, terminal) as site:
        yield site


@pytest.fixture
def simulated_site(simulator, kafka, redis, reader, name, tmp_path, terminal):
    with Site(simulator, kafka, redis, reader, name, tmp_path, terminal) as site:
        yield site
