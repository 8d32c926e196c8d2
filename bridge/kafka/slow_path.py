"""Tells the operator when records cannot be handed to librdkafka directly."""

import logging
import threading

from bridge.kafka import feed

log = logging.getLogger(__name__)

# Taken by the first thread that logs the warning, and never released.
_logged = threading.Lock()


def slow_path_warning() -> str | None:
    """None if the fast path works. It needs no broker, and speaks of this machine's installation."""
    if feed.OBSTACLE is None:
        return None
    return (
        f"Records go to Kafka by the slow path, since {feed.OBSTACLE}. Nothing is lost, but each row costs "
        "more CPU, and each commit a new producer. Install confluent-kafka from its wheel: "
        "pip install --force-reinstall --only-binary confluent-kafka confluent-kafka"
    )


def log_slow_path() -> None:
    """Warns at most once in a process, however many producers its threads make."""
    if (warning := slow_path_warning()) and _logged.acquire(blocking=False):
        log.warning("%s", warning)
