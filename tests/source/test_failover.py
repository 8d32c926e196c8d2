"""Several addresses in `tdengine.url`."""

from contextlib import closing

import pytest
from pydantic import ValidationError

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.process import free_port
from bridge.devstack.simulator import Model, Simulator
from bridge.errors import RetryError, StopError
from bridge.operations.checks.findings import Findings
from bridge.operations.checks.tdengine import check_server
from bridge.tdengine.connect import open_catalog
from tests.source.reading import POLL_S, meters, next_message, values, write


@pytest.fixture
def spare(simulator):
    """A second adapter in front of the same server."""
    with Simulator(simulator.sim) as server:
        yield server


@pytest.mark.parametrize(
    "url",
    [
        ["ws://a:6041", "ws://b:6041"],
        ["a", "http://b/rest/sql", "a"],
        "ws://a:6041,ws://b:6041",
        " ws://a:6041 , ws://b:6041/ ",
        "ws://a:6041,b:6041",
        "a, b,",
    ],
)
def test_each_way_to_list_addresses_gives_the_same(url):
    assert TDengineSettings(url=url).urls == ["ws://a:6041", "ws://b:6041"]


@pytest.mark.parametrize(
    ("url", "urls"),
    [
        ("ws://u:p,w@a", ["ws://a:6041"]),
        ("ws://u:p,w@a,b", ["ws://a:6041", "ws://b:6041"]),
        ("ws://u:p,w@a,ws://u:p,w@[::1]", ["ws://a:6041", "ws://[::1]:6041"]),
    ],
)
def test_a_comma_in_a_password_parts_no_addresses(url, urls):
    settings = TDengineSettings(url=url)
    assert (settings.urls, settings.user, settings.secret()) == (urls, "u", "p,w")


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ({"url": ["ws://a", "wss://b"]}, "must all start alike"),
        ({"url": ["ws://u:hush@a", "ws://u:other@b"]}, "different logins"),
        ({"url": "ws://a:6030,b"}, "native port"),
        ({"url": "a,,b"}, "not of the form"),
        ({"bearer_token": "hush", "password": "p"}, "a login of its own"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, saying):
    with pytest.raises(ValidationError, match=saying) as caught:
        TDengineSettings(**settings)
    assert "hush" not in str(caught.value)


def test_an_address_that_is_down_is_passed_over(tdengine):
    _, topic = meters(tdengine)
    write(tdengine, [1])
    down = f"{tdengine.settings().url.rpartition(':')[0]}:{free_port()}"

    assert values(next_message(tdengine.source(topic, url=[down, tdengine.url]))) == [1]


def test_the_next_adapter_takes_over_and_stays_when_the_first_returns(simulator, spare):
    _, topic = meters(simulator)
    write(simulator, [1])
    urls = [simulator.url, spare.url]
    source = simulator.source(topic, url=urls)
    with closing(open_catalog(simulator.settings(url=urls))) as catalog:
        catalog.probe()

        simulator.server.stop()

        catalog.probe()
        with pytest.raises(RetryError, match=simulator.url):
            source.poll(POLL_S)
        simulator.server.start()
        source = simulator.source(topic, url=urls)
        simulator.server.stop()
        assert values(next_message(source)) == [1]

        spare.stop()
        with pytest.raises(RetryError) as caught:
            catalog.probe()
    assert all(url in str(caught.value) for url in urls)


def test_an_address_of_another_cluster_never_takes_over(simulator):
    with Simulator(Model(seed=1)) as other:
        settings = simulator.settings(url=[simulator.url, other.url])
        with closing(open_catalog(settings)) as catalog:
            catalog.probe()
            simulator.server.stop()

            with pytest.raises(StopError, match="another cluster"):
                catalog.probe()


def test_check_tests_each_address(simulator, spare):
    findings = Findings("tdengine")
    with Simulator(Model(seed=1)) as other:
        down = f"ws://127.0.0.1:{free_port()}"
        settings = simulator.settings(url=[simulator.url, spare.url, down, other.url])
        with closing(open_catalog(settings)) as catalog:
            assert check_server(findings, catalog, settings, "bridge.yaml")

    assert [f.result for f in findings.all if f.test == "connection"] == ["ok", "ok", "warning", "failed"]
