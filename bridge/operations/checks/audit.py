"""Tests whether a mapping can be audited. An obstacle is a warning, since `run` mirrors all the same."""

from bridge.errors import StopError
from bridge.mirror.ports import Topic
from bridge.mirror.troubles import UNAUDITED
from bridge.operations.audit import audit_obstacle
from bridge.operations.checks.findings import Findings
from bridge.operations.checks.kafka import KafkaChecks
from bridge.operations.checks.requirements import KafkaTopic, audit_topics
from bridge.service.wiring import Wiring


def check_audit(findings: Findings, wiring: Wiring, topic: Topic, kafka: KafkaChecks) -> None:
    mode = wiring.mapping.audit.mode
    if mode == "off":
        findings.add("audit", "ok", "It is off, so only `tmq-bridge verify` finds rows that TMQ leaves out.")
        return
    if reason := audit_obstacle(wiring, topic):
        findings.add("audit", "warning", f"{UNAUDITED} {reason}")
        return
    if kafka.cluster_id is None:
        return
    journal, *others = audit_topics(wiring.settings, wiring.mapping, topic)
    if _is_usable(findings, kafka, journal, UNAUDITED):
        does = "repaired" if mode == "repair" else "reported, and not sent"
        findings.add("audit", "ok", f"Rows that TMQ leaves out are {does}.")
    for other in others:
        _is_usable(findings, kafka, other, "The audit will fail once it finds a surplus record.")


def _is_usable(findings: Findings, kafka: KafkaChecks, topic: KafkaTopic, otherwise: str) -> bool:
    test = f"topic for {topic.holds}"
    try:
        findings.add(test, "ok", kafka.try_topic(topic))
    except StopError as error:
        findings.add(test, "warning", f"{otherwise} {error}")
        return False
    return True
