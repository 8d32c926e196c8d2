import pytest

from bridge.config.settings import Settings
from bridge.devstack.process import free_port
from bridge.service.wiring import Services


@pytest.fixture
def settings(name, kafka, redis):
    return Settings(
        name=name,
        # Never connected to.
        tdengine={"url": f"ws://127.0.0.1:{free_port()}"},
        kafka={"bootstrap_servers": kafka.bootstrap_servers},
        redis={"url": redis.url},
        mappings=[{"tmq_topic": "m"}],
    )


@pytest.fixture
def services(settings):
    return Services(settings)
