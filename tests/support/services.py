"""Real services, started on first use and shared by a pytest worker's tests.

Tests keep apart by `name`. One that kills a shared service starts it again before it ends.
"""

import uuid

import pytest

from bridge.devstack.reader import Reader
from bridge.devstack.redis import Redis
from testbed.certificates import Certificates
from testbed.kafka import Kafka
from testbed.late_requests import KafkaProxy
from testbed.proxy import Proxy
from testbed.redis import SecuredRedis
from testbed.registry import Registry
from testbed.secured_kafka import SecuredKafka


@pytest.fixture
def name():
    """A name that no other test has, legal for a bridge, a Kafka topic and a TDengine database."""
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def _kafka_proxy():
    with KafkaProxy() as proxy:
        yield proxy


@pytest.fixture(scope="session")
def kafka(_kafka_proxy):
    with Kafka(proxy=_kafka_proxy) as kafka:
        yield kafka


@pytest.fixture
def kafka_proxy(_kafka_proxy):
    """The proxy behind `kafka.proxied_bootstrap_servers`, healed after the test."""
    yield _kafka_proxy
    _kafka_proxy.delay_s = 0
    _kafka_proxy.heal()


@pytest.fixture
def proxy():
    with Proxy() as proxy:
        yield proxy


@pytest.fixture(scope="session")
def redis():
    with Redis() as redis:
        yield redis


@pytest.fixture(scope="session")
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture(scope="session")
def secured_kafka(certificates):
    with SecuredKafka(certificates) as kafka:
        yield kafka


@pytest.fixture(scope="session")
def secured_redis(certificates):
    with SecuredRedis(certificates) as redis:
        yield redis


@pytest.fixture(scope="session")
def secured_registry(certificates):
    with Registry(certificates) as registry:
        yield registry


@pytest.fixture
def reader(request, kafka, name):
    """Reads what the bridge called `name` wrote, through the registry if the test uses that fixture."""
    registry = request.getfixturevalue("registry").client() if "registry" in request.fixturenames else None
    return Reader(kafka.admin_properties, registry, name)
