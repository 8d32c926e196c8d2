"""Runs the tests that need services, side by side, so that an outage costs one time-out."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from bridge.config.settings import Settings
from bridge.operations.checks.findings import Finding, Findings
from bridge.operations.checks.kafka import KafkaChecks
from bridge.operations.checks.mapping import MappingChecks
from bridge.operations.checks.overlaps import check_overlaps
from bridge.operations.checks.redis import check_redis
from bridge.operations.checks.registry import check_registry
from bridge.operations.checks.tdengine import check_retention, check_server
from bridge.operations.checks.topic_names import check_topic_names
from bridge.operations.positions.stored import read_kafka
from bridge.service.wiring import Services, Wiring
from bridge.tdengine.connect import open_catalog

_AT_ONCE = 8


def check_services(settings: Settings, config: Path) -> list[Finding]:
    services = Services(settings)
    kafka = KafkaChecks(services)
    of = {name: Findings(name) for name in ("tdengine", "kafka", "redis", "schema_registry", "mappings")}
    with ExitStack() as stack, ThreadPoolExecutor(_AT_ONCE) as pool:
        catalog = stack.enter_context(closing(open_catalog(settings.tdengine)))
        has_tdengine = pool.submit(check_server, of["tdengine"], catalog, settings.tdengine, config)
        has_redis = pool.submit(check_redis, of["redis"], services.redis, settings)
        has_registry = pool.submit(check_registry, of["schema_registry"], settings)
        kafka.check_cluster(of["kafka"])
        if kafka.cluster_id:
            _check_orphans(of["kafka"], services)

        wirings = [Wiring(services, mapping) for mapping in settings.mappings if has_tdengine.result()]
        mappings = [MappingChecks(stack.enter_context(closing(wiring))) for wiring in wirings]
        list(pool.map(MappingChecks.describe, mappings))
        coverages = [checks.coverage for checks in mappings if checks.coverage]
        topics = [coverage.topic for coverage in coverages]
        list(pool.map(lambda m: m.run(kafka, has_redis.result(), has_registry.result()), mappings))
        check_retention(of["tdengine"], catalog, topics)
        if kafka.cluster_id:
            with of["mappings"].testing("topic names", "Try again."):
                check_topic_names(of["mappings"], settings, coverages, set(services.cluster.topic_names()))
        check_overlaps(of["mappings"], settings.name, coverages)
        for future in (has_tdengine, has_redis, has_registry):
            future.result()
    return [finding for part in (*of.values(), *(m.findings for m in mappings)) for finding in part.all]


def _check_orphans(findings: Findings, services: Services) -> None:
    known = {mapping.name for mapping in services.settings.mappings}
    with findings.testing("checkpoints", "Try again."):
        if orphans := sorted(read_kafka(services.checkpoints).keys() - known):
            findings.add(
                "checkpoints",
                "warning",
                f"No mapping owns those of {', '.join(orphans)}. A renamed mapping starts anew, so give it "
                "its old `name`. Those of a removed one do no harm.",
            )
