"""The metrics that the alerts on lost rows rest on, from a mapping's status and from its commits."""

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.trace import NoOpTracer

from bridge.mirror.audit import AuditStatus
from bridge.mirror.holes import Hole
from bridge.mirror.ports import Output
from bridge.mirror.status import MappingStatus, VgroupStatus
from bridge.telemetry.instruments import Instruments, MappingObserver


def vgroup(number, offset, *incomplete):
    holes = tuple(Hole("tags", (table,)) for table in incomplete)
    audit = AuditStatus("starting")
    return VgroupStatus(number, "degraded", None, offset, None, 0, None, holes, None, incomplete, audit)


def test_a_loss_shows_and_what_is_not_known_yet_has_no_value():
    reader = InMemoryMetricReader()
    instruments = Instruments(MeterProvider([reader]).get_meter("test"), NoOpTracer())
    vgroups = vgroup(2, 9, "a", "b"), vgroup(3, 9), vgroup(4, None)
    mappings = [
        MappingStatus("safe", "degraded", None, vgroups, database_vgroups=5),
        MappingStatus("unsafe", "degraded", None, (), database_vgroups=1, unprotected="No topic."),
        MappingStatus("new", "starting", None, ()),
    ]
    instruments.report(mappings, config_valid=True)
    with MappingObserver(instruments, "safe").transaction(3, Output(unread_drops=7), 10):
        pass

    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {metric.name.removeprefix("tmq_bridge."): metric.data.data_points for metric in scope.metrics}

    def values(name, label):
        return {point.attributes[label]: point.value for point in points[name]}

    assert values("mapping.protected", "mapping") == {"safe": 1, "unsafe": 0}
    assert values("database_vgroups", "mapping") == {"safe": 5, "unsafe": 1}
    assert values("incomplete_tables", "vgroup") == {"2": 2, "3": 0}
    assert values("audit.unrepaired_rows", "vgroup") == {"2": 0, "3": 0}
    holes = {
        (point.attributes["vgroup"], point.attributes["cause"]): point.value for point in points["holes"]
    }
    assert {key: count for key, count in holes.items() if count} == {("2", "tags"): 2}
    assert ("3", "bad_row") in holes
    assert ("4", "bad_row") not in holes
    assert values("unread_drops", "vgroup") == {"2": 0, "3": 7, "4": 0}
