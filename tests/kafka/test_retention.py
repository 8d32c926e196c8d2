import pytest

from bridge.kafka.cluster import TopicInfo
from bridge.kafka.topics import limits_of

HOUR, DAY, ANY = 3_600_000, 86_400_000, 2**62


@pytest.mark.parametrize(
    ("config", "max_age_ms"),
    [
        ({"cleanup.policy": "delete", "retention.ms": 7 * DAY}, 6 * DAY),
        ({"cleanup.policy": "delete", "retention.ms": 6 * HOUR}, 3 * HOUR),
        ({"cleanup.policy": "delete", "retention.ms": 0}, 0),
        ({"cleanup.policy": "delete", "retention.ms": -1}, ANY),
        ({"cleanup.policy": "compact", "retention.ms": 7 * DAY}, ANY),
        ({"cleanup.policy": "compact,delete", "retention.ms": 7 * DAY}, 6 * DAY),
        ({"retention.ms": 7 * DAY, "message.timestamp.before.max.ms": DAY}, DAY),
        ({"retention.ms": -1, "message.timestamp.before.max.ms": DAY}, DAY),
        ({"cleanup.policy": None, "retention.ms": None}, HOUR // 2),
        ({}, HOUR // 2),
    ],
)
def test_the_oldest_timestamp_that_a_record_may_have(settings, config, max_age_ms):
    shown = {key: None if value is None else str(value) for key, value in config.items()}

    assert limits_of(TopicInfo("id", 1, shown), settings).max_age_ms == max_age_ms
