import pytest

from testbed.kafka import Kafka
from tests.e2e.site import Site


def _site(name, tmp_path, tdengine, kafka, redis):
    site = Site(name, tmp_path, tdengine, kafka, redis)
    yield site
    for bridge in site.bridges:
        bridge.kill()
        # pytest shows this only if the test has failed.
        print(f"--- {bridge.log.name}\n{bridge.output}")
    for bridge in site.bridges:
        assert "Traceback" not in bridge.output and "|FATAL|" not in bridge.output


@pytest.fixture
def site(name, tmp_path, tdengine, kafka, redis):
    yield from _site(name, tmp_path, tdengine, kafka, redis)


@pytest.fixture
def simulated_site(name, tmp_path, simulator, kafka, redis):
    yield from _site(name, tmp_path, simulator, kafka, redis)


@pytest.fixture(scope="session")
def other_kafka():
    """A second cluster, whose defaults are the least helpful that a bridge may meet."""
    properties = {
        "transactional.id.expiration.ms": 3000,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 500,
        "auto.create.topics.enable": "true",
        "log.cleanup.policy": "compact",
        "num.partitions": 3,
    }
    with Kafka(properties=properties) as kafka:
        yield kafka
