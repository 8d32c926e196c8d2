"""Foresees whether `run` can audit a mapping. It creates nothing."""

from bridge.errors import StopError
from bridge.mirror.ports import Topic
from bridge.operations.preview.dry_run import DryRun
from bridge.repair.stored import obstacle
from bridge.service.wiring import Wiring


def audit_obstacle(wiring: Wiring, topic: Topic) -> str | None:
    """What TDengine shows to be in the audit's way, with the remedy. Kafka is not asked."""
    try:
        context = DryRun(wiring, topic, alone=True).context
    except StopError:
        # The mapping's settings do not fit its topic, which stops it and is reported as that.
        return None
    return obstacle(context, wiring.catalog)
