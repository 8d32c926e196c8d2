"""The dashboard and the alerts, on a real Prometheus that scrapes a real bridge."""

import json
import math
import re
from string import Template

from bridge.devstack.bridge_process import BridgeProcess, write_config
from bridge.devstack.meters import Meters
from bridge.telemetry.catalogue import METRICS
from testbed.prometheus import Prometheus
from tests.deploy.chart import ALERTS, DASHBOARD
from tests.support.waiting import eventually

BOARD = json.loads(DASHBOARD.read_text())
VARIABLES = {
    variable["name"]: variable for variable in BOARD["templating"]["list"] if variable["type"] == "query"
}
PANELS = {panel["title"]: panel["targets"] for panel in BOARD["panels"]}


def expand(query):
    """As Grafana does with All chosen."""
    chosen = {name: variable["allValue"] for name, variable in VARIABLES.items()}
    return Template(query).substitute(chosen, __rate_interval="1m")


def values(prometheus, target):
    series = prometheus.query(expand(target["expr"]))
    for labels, _ in series:
        assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels.keys()
    return [value for _, value in series if math.isfinite(value)]


def choices(prometheus, variable):
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", expand(variable["query"])).groups()
    return prometheus.api(f"label/{label}/values", {"match[]": selector})


def test_every_query_has_data_and_a_stopped_mapping_alone_raises_an_alert(
    tmp_path, name, tdengine, kafka, redis
):
    database = tdengine.database(vgroups=2)
    meters = Meters(database, tables=10)
    meters.create(tdengine.execute)
    config = {
        "name": name,
        "tdengine": {"url": tdengine.url},
        "kafka": {"bootstrap_servers": kafka.bootstrap_servers},
        "redis": {"url": redis.url},
        "mappings": [
            {"name": "good", "database": database, "audit": {"interval_s": 1}},
            {"tmq_topic": "absent"},
        ],
    }
    with (
        BridgeProcess(write_config(tmp_path / "bridge.yaml", config)) as bridge,
        Prometheus([bridge.port], {"job": "tmq-bridge", "namespace": "plant"}, [ALERTS]) as prometheus,
    ):

        def has_data(target):
            meters.write(tdengine.execute, 1)
            return values(prometheus, target)

        for target in (target for targets in PANELS.values() for target in targets):
            print(target["expr"])
            eventually(lambda target=target: has_data(target))
        eventually(lambda: prometheus.query("sum(tmq_bridge_rows_total)") == [({}, meters.written)])

        stats = {
            "Replicas": [1],
            "Stopped mappings": [1],
            "Degraded mappings": [0],
            "Mappings without TMQ topics": [0],
            "Incomplete tables": [0],
            "Unowned vgroups": [0],
            "Unaudited vgroups": [0],
            "Unrepaired rows": [0],
            "Vgroups by replica": [2],
        }
        eventually(lambda: {title: values(prometheus, PANELS[title][0]) for title in stats} == stats)
        assert values(prometheus, PANELS["Rows"][0])[0] > 0
        assert {name: choices(prometheus, variable) for name, variable in VARIABLES.items()} == {
            "namespace": ["plant"],
            "job": ["tmq-bridge"],
            "mapping": ["absent", "good"],
        }

        def alerts():
            return [(labels["alertname"], labels.get("mapping")) for labels, _ in prometheus.query("ALERTS")]

        eventually(lambda: alerts() == [("TmqBridgeStopped", "absent")])
        assert {rule["health"] for rule in prometheus.api("rules")["groups"][0]["rules"]} == {"ok"}
        # promtool's cases make up their series, so only this shows that the bridge has them.
        scraped = set(prometheus.api("label/__name__/values"))
        assert set(re.findall(r"tmq_bridge_\w+", ALERTS.read_text())) <= scraped
        assert {m.prometheus_name + "_count" * (m.kind == "histogram") for m in METRICS} <= scraped
