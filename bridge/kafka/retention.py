"""How old a record's timestamp may be, given that Kafka counts a topic's retention from it."""

from collections.abc import Mapping

_HOUR_MS = 3_600_000
# What consumers get, at the least, to read a record.
_TIME_TO_READ_MS = 24 * _HOUR_MS
# For a service that does not show a topic's retention. A guess that is too short loses no row.
_ASSUMED_RETENTION_MS = _HOUR_MS


def max_kept_age_ms(config: Mapping[str, str]) -> int | None:
    """The greatest age at which a record stays for a day, or for half the retention if that is less.

    None if the topic deletes nothing by age.
    """
    retention_ms = int(config.get("retention.ms") or _ASSUMED_RETENTION_MS)
    if retention_ms < 0 or "delete" not in (config.get("cleanup.policy") or "delete"):
        return None
    return retention_ms - min(_TIME_TO_READ_MS, retention_ms // 2)
