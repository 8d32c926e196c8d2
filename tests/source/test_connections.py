"""Logins, TLS, tokens, and an adapter that goes away."""

from contextlib import closing

import pytest

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.simulator import Simulator
from bridge.errors import RetryError, StopError
from bridge.tdengine.connect import open_catalog, open_source
from tests.source.reading import POLL_S, meters, next_message, values, write


def probe(**settings):
    with closing(open_catalog(TDengineSettings(**settings))) as catalog:
        catalog.probe()


def test_a_wrong_password_stops_and_is_not_quoted(tdengine):
    _, topic = meters(tdengine)
    settings = tdengine.settings(password="Wrong-secret1")

    for connect in (lambda: open_source(settings, topic, "g"), open_catalog(settings).probe):
        with pytest.raises(StopError, match="0x0357") as caught:
            connect()
        assert "Wrong-secret1" not in str(caught.value)


def test_a_cloud_token_is_sent_escaped_and_a_wrong_one_stops():
    with Simulator(password="secret", token="a&b c") as server:
        probe(url=server.url, password="secret", token="a&b c")
        with pytest.raises(StopError, match="HTTP 401") as caught:
            probe(url=server.url, password="secret", token="wrong-token")
        assert "wrong-token" not in str(caught.value)
        assert "ins_cluster" in server.statements[-1]


def test_tls_needs_a_trusted_certificate(certificates):
    client = certificates.client
    tls = {"ca_file": certificates.ca, "cert_file": client.certificate, "key_file": client.key}
    with Simulator(tls=certificates.server_context()) as server:
        probe(url=server.url, tls=tls)
        with pytest.raises(StopError, match="untrusted certificate"):
            probe(url=server.url)
        assert "ins_cluster" in server.statements[-1]


def test_an_adapter_restart_ends_the_source_and_the_catalog_reconnects(simulator):
    _, topic = meters(simulator)
    write(simulator, [1])
    source, catalog = simulator.source(topic), simulator.catalog()
    catalog.probe()

    simulator.server.stop()
    for call in (lambda: source.poll(POLL_S), catalog.probe, lambda: simulator.source(topic)):
        with pytest.raises(RetryError, match="unreachable"):
            call()

    simulator.server.start()
    catalog.probe()
    assert values(next_message(simulator.source(topic))) == [1]


def test_a_payload_with_no_range_stops(simulated):
    _, topic = meters(simulated)
    write(simulated, [1])
    simulated.sim.damage_next(lambda payload: payload[:10])

    with pytest.raises(StopError, match="damaged"):
        next_message(simulated.source(topic))
