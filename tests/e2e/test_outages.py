"""A service that is down, at the start or later, is named and waited for."""

from urllib.parse import urlsplit

from tests.support.waiting import eventually


def test_kafka_is_down_at_the_start_and_later(site, kafka, kafka_proxy):
    site.config["kafka"] = {"bootstrap_servers": kafka.proxied_bootstrap_servers, "transaction_timeout_s": 3}
    feed = site.feed()
    kafka_proxy.refuse()
    feed.write()
    bridge = site.start("--exit-on-stop")

    bridge.reaches("degraded", saying=f"Kafka at {kafka.proxied_bootstrap_servers} is unreachable")
    kafka_proxy.heal()
    feed.is_mirrored()

    kafka_proxy.refuse()
    feed.write()
    bridge.reaches("degraded", saying=f"Kafka at {kafka.proxied_bootstrap_servers}")
    assert bridge.get("/healthz")[0] == 200
    kafka_proxy.heal()
    feed.flows()


def test_tdengine_is_down_at_the_start_later_and_at_the_end(simulated_site):
    site, tdengine = simulated_site, simulated_site.tdengine
    feed = site.feed()
    tdengine.server.stop()
    bridge = site.start("--exit-on-stop")

    bridge.reaches("degraded", saying=f"TDengine at {tdengine.url} is unreachable")
    tdengine.server.start()
    feed.flows()

    # The adapter lives on, and its polls report success.
    tdengine.sim.down()
    bridge.reaches("degraded", saying="TDengine")
    assert bridge.get("/healthz")[0] == 200
    tdengine.sim.up()
    feed.flows()

    tdengine.server.disconnect()
    feed.flows()
    tdengine.server.stop()
    assert bridge.terminate() == 0


def test_the_registry_is_needed_only_for_a_new_schema(site, kafka, registry, proxy):
    site.use_registry(registry, kafka)
    url = f"http://127.0.0.1:{proxy.forward(registry.port)}{urlsplit(registry.url).path}"
    site.config["schema_registry"]["url"] = url
    feed = site.feed()
    feed.write()
    proxy.refuse()
    bridge = site.start("--exit-on-stop")

    bridge.reaches("degraded", saying=f"The schema registry at {url} is unreachable")
    assert feed.verdict().mirrored == 0
    proxy.heal()
    feed.is_mirrored()

    proxy.refuse()
    feed.flows()
    eventually(lambda: bridge.get("/readyz") == (200, "running\n"))
