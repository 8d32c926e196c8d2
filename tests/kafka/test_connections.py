"""What is said about a broker that cannot be reached, and about settings that librdkafka refuses."""

import pytest

from bridge.config.base import ConfigError
from bridge.config.services import KafkaSettings
from bridge.devstack.process import free_port
from bridge.errors import RetryError
from bridge.kafka import cluster
from bridge.kafka.clients import check_properties


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(cluster, "_TIMEOUT_S", 2)


def test_a_closed_port_is_an_outage():
    address = f"127.0.0.1:{free_port()}"

    with pytest.raises(RetryError, match=f"Kafka at {address} is unreachable.*Connection refused$"):
        cluster.Cluster(KafkaSettings(bootstrap_servers=address)).id()


def test_a_listener_with_another_protocol_gets_a_hint(kafka):
    with pytest.raises(RetryError, match=r"match `kafka\.tls` and `kafka\.sasl`"):
        cluster.Cluster(KafkaSettings(bootstrap_servers=kafka.bootstrap_servers, tls=True)).id()


@pytest.mark.parametrize(
    ("key", "fault"), [("no.such.key", "has no such setting"), ("linger.ms", "refuses this value")]
)
def test_a_refused_property_is_named_and_its_value_is_not(key, fault):
    settings = KafkaSettings(bootstrap_servers=f"127.0.0.1:{free_port()}", properties={key: "hunter2"})

    with pytest.raises(ConfigError, match=f"{key}: librdkafka {fault}") as caught:
        check_properties(settings)

    assert "hunter2" not in str(caught.value)
