"""Routes, metrics, spans and logs."""

import json
import socket
import threading
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from bridge.config.services import HttpSettings
from bridge.mirror.loop import Loop
from bridge.service.threads import Threads
from bridge.telemetry.catalogue import METRICS
from bridge.telemetry.routes import Routes
from tests.e2e.http_servers import Collector, attributes, serving
from tests.support.waiting import eventually

OFTEN = {"OTEL_METRIC_EXPORT_INTERVAL": "200", "OTEL_BSP_SCHEDULE_DELAY": "100"}


def samples(bridge):
    families = text_string_to_metric_families(bridge.get("/metrics")[1])
    return [sample for family in families for sample in family.samples]


def test_what_a_running_bridge_tells(site):
    site.config["log"] = {"format": "json"}
    feed = site.feed(vgroups=2, tables=8, audit={"interval_s": 5})
    collector = Collector()
    with serving(collector.answer) as url:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_HEADERS": "api-key=k1",
            "OTEL_SERVICE_NAME": "plant-bridge",
        }
        bridge = site.start(env=env | OFTEN)
        feed.flows()
        feed.flows()
        eventually(lambda: bridge.metric("tmq_bridge_rows_total") == 80)
        eventually(lambda: {v["vgroup"]: v["offset"] for v in bridge.vgroups()} == feed.kafka_offsets())
        eventually(lambda: bridge.get("/readyz") == (200, "running\n"))
        assert bridge.get("/healthz") == (200, "ok\n")
        assert bridge.get("/other")[0] == 404
        assert bridge.status()["name"] == site.name
        assert all(0 < vgroup["wal_headroom_s"] <= 3600 for vgroup in bridge.vgroups())

        eventually(lambda: bridge.metric("tmq_bridge_audit_until_seconds"))
        scraped = samples(bridge)
        for metric in METRICS:
            name = metric.prometheus_name + "_count" * (metric.kind == "histogram")
            labels = {frozenset(s.labels) for s in scraped if s.name == name}
            assert {frozenset(key for key in keys if not key.startswith("otel_")) for keys in labels} == {
                frozenset(metric.labels)
            }, name
        states = [s.labels["state"] for s in scraped if s.name == "tmq_bridge_worker_state" and s.value]
        assert states == ["running", "running"]
        size = sum(len(m.key()) + len(m.value()) for m in site.reader.messages(feed.topic))
        assert bridge.metric("tmq_bridge_committed_bytes_total") == size

        def exported_rows():
            rows = collector.metrics.get("tmq_bridge.rows")
            return rows and sum(point.as_int for point in rows.sum.data_points)

        def commits():
            return sum(not record.key.endswith(b"/id") for record in site.read(site.checkpoint_topic))

        eventually(lambda: exported_rows() == 80)
        eventually(lambda: collector.metrics.keys() >= {metric.otel_name for metric in METRICS})
        eventually(lambda: len(collector.spans) == commits())
        assert bridge.terminate() == 0

    assert sum(attributes(span)["rows"] for span in collector.spans) == 80
    assert {(span.name, attributes(span)["mapping"]) for span in collector.spans} == {("transaction", "m")}
    assert collector.resource["service.name"] == "plant-bridge"
    assert collector.api_keys == {"k1"}
    lines = [json.loads(line) for line in bridge.output.splitlines()]
    assert {tuple(line) for line in lines} == {("time", "level", "logger", "message")}
    # Some versions of TDengine get a warning of their own.
    assert {line["level"] for line in lines if "TDengine is 3." not in line["message"]} == {"info"}
    assert any(line["message"].startswith("m has vgroups") for line in lines)


@pytest.mark.parametrize("collector", ["silent", "refusing"])
def test_a_dead_collector_holds_up_neither_rows_nor_the_exit(site, collector):
    feed = site.feed()
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if collector == "silent":
            dead.listen()
        # An export that anything waited for would outlast the test.
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{dead.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
        }
        bridge = site.start(env=env | OFTEN)
        feed.flows()
        feed.flows()
        eventually(lambda: bridge.metric("tmq_bridge_rows_total") == 40)
        assert bridge.terminate() == 0


class Scripted(Loop):
    def __init__(self, name, step):
        super().__init__(name)
        self._step = step

    def step(self):
        self._step()
        return 3600


def test_health_fails_for_a_loop_that_is_stuck_or_dead_and_not_for_one_that_waits():
    threads, release = Threads(stuck_s=0.05), threading.Event()
    loops = [Scripted("waiting", int), Scripted("stuck", release.wait), Scripted("dead", lambda: 1 / 0)]
    with closing(Routes(HttpSettings(host="127.0.0.1", port=0), dict, threads.stuck)) as routes:
        assert routes.answer("/healthz")[0] == 200
        for loop in loops:
            threads.start(loop)

        eventually(lambda: routes.answer("/healthz")[::2] == (503, b"stuck: dead, stuck\n"))
        release.set()
        eventually(lambda: routes.answer("/healthz")[::2] == (503, b"stuck: dead\n"))
    for loop in loops:
        loop.done = True
        loop.wake.set()
