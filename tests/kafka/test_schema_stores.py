"""One contract for the registry and for the schemas topic."""

import pytest

from bridge.config.services import RegistrySettings
from bridge.errors import StopError
from bridge.kafka.registry import Registry
from bridge.kafka.schemas_topic import SchemasTopic


def schema(name, *fields):
    nullable = [{"name": f, "type": ["null", "long"], "default": None, "tdengine.name": f} for f in fields]
    return {"type": "record", "name": name, "namespace": "tdengine", "fields": nullable}


@pytest.fixture(params=["registry", "topic"])
def store(request, services, settings):
    if request.param == "topic":
        return SchemasTopic(services.schemas)
    return Registry(RegistrySettings(url=request.getfixturevalue("registry").url), "topic_record_name", True)


def test_versions_read_back_in_order_by_topic_and_record(store, name):
    assert store.history(name, "tdengine.a") == []

    first = store.publish(name, "tdengine.a", schema("a", "x"))
    second = store.publish(name, "tdengine.a", schema("a", "x", "y"))
    store.publish(name, "tdengine.b", schema("b", "z"))
    store.publish(f"{name}.other", "tdengine.a", schema("a", "w"))

    assert store.publish(name, "tdengine.a", schema("a", "x")) == first
    assert store.history(name, "tdengine.a") == [first, second]
    assert first.frame != second.frame


def test_a_read_only_store_creates_nothing(services, settings, reader, name):
    assert SchemasTopic(services.schemas, read_only=True).history(name, "tdengine.a") == []
    assert settings.schemas_topic not in reader.topics()


def test_a_registry_url_with_a_wrong_path_stops(registry, name):
    store = Registry(RegistrySettings(url=f"http://127.0.0.1:{registry.port}/wrong"), "topic_name", True)

    with pytest.raises(StopError, match=r"`schema_registry\.url`"):
        store.publish(name, "tdengine.a", schema("a", "x"))
