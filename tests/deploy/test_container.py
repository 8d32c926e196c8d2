"""The image's entry point, with the arguments, variables and files that the chart renders, mirrors rows."""

from urllib.parse import urlsplit

import pytest

from bridge.devstack.meters import Meters
from bridge.devstack.process import LOOPBACK, free_port
from tests.deploy.chart import MINIMAL, render
from tests.deploy.container import Container
from tests.support.tdengine import REAL_URL, open_tdengine
from tests.support.waiting import eventually


@pytest.fixture
def tdengine(request):
    """The default image has no native client."""
    with open_tdengine("real" if (REAL_URL or "").startswith("ws") else "socket", request) as tdengine:
        yield tdengine


@pytest.fixture
def meters(tdengine):
    meters = Meters(tdengine.database(vgroups=2), tables=10)
    meters.create(tdengine.execute)
    meters.write(tdengine.execute, 20)
    return meters


@pytest.fixture
def values(name, tdengine, meters, kafka, redis):
    return {
        "http": {"host": LOOPBACK, "port": free_port()},
        "config": {
            "name": name,
            "tdengine": {"url": tdengine.url},
            "kafka": {"bootstrap_servers": kafka.bootstrap_servers},
            "redis": {"url": redis.url},
            "mappings": [{"tmq_topic": tdengine.topic("STABLE meters"), "kafka_topic": name}],
        },
    }


def await_rows(reader, topic, meters):
    eventually(lambda: len(reader.read(topic, settled=False)) >= meters.written, 120)


def test_the_deployment_mirrors_and_follows_its_configmap(
    tmp_path, values, name, meters, reader, secured_redis, certificates
):
    files = {"ca": certificates.ca, "cert": certificates.client.certificate, "key": certificates.client.key}
    secrets = {"redis": {key: file.read_text() for key, file in files.items()}}
    secrets["redis"]["password"] = secured_redis.password
    values["config"]["redis"]["url"] = secured_redis.url
    values["secrets"] = {"redisPassword": {"name": "redis", "key": "password"}}
    values["certificates"] = {"redis": {key: {"name": "redis", "key": key} for key in files}}
    mappings = values["config"]["mappings"]

    with Container(tmp_path, render(MINIMAL, values), secrets) as container:
        await_rows(reader, name, meters)
        eventually(lambda: {container.probe(kind) for kind in ("startup", "liveness", "readiness")} == {200})
        mappings.append(mappings[0] | {"name": "added", "kafka_topic": f"{name}-added"})
        container.mount(render(MINIMAL, values), secrets)
        await_rows(reader, f"{name}-added", meters)
        assert container.terminate() == 0

    assert meters.judge(reader.read(name)).exact
    assert meters.judge(reader.read(f"{name}-added")).exact
    assert secured_redis.client().keys(f"tmq-bridge:offset:*:{name}.added")
    assert secured_redis.password not in container.log.read_text()


def test_the_sidecar_waits_for_its_secret_and_for_tdengine_and_outlives_it(
    tmp_path, parent, values, name, tdengine, meters, reader, proxy
):
    values["config"]["tdengine"]["url"] = f"ws://{LOOPBACK}:{proxy.forward(urlsplit(tdengine.url).port)}"
    objects = render(values={"bridge": values}, chart=parent)
    proxy.refuse()

    with Container(tmp_path, objects) as container:
        eventually(lambda: container.get("/healthz") == 200)
        assert "password_file" in container.log.read_text()
        container.mount(objects, {"tmq-bridge": {"tdengine-password": "taosdata"}})
        eventually(lambda: "TDengine" in container.log.read_text())
        proxy.heal()
        await_rows(reader, name, meters)
        proxy.refuse()
        assert container.terminate() == 0

    assert meters.judge(reader.read(name)).exact
