"""What cannot carry a changelog is refused, with the reason."""

import pytest
from pydantic import ValidationError

from bridge.config.mapping import MappingSettings
from bridge.errors import StopError
from tests.records.support import METERS, Mirror


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"format": "line"}, "no record for a delete"),
        ({"format": "tdengine-line"}, "no record for a delete"),
        ({"format": "tdengine-json"}, "no record for a delete"),
        ({"key": "none"}, "its table's partition"),
        ({"key": ["tbname", "location"]}, "its table's partition"),
        ({"key": ["site"], "fields": {"site": "a"}}, "its table's partition"),
        ({"topic": {"allow_compaction": True}}, "compaction"),
        ({"timestamp_unit": "ms", "truncate_timestamps": True}, "truncate_timestamps"),
        ({"gap_window_s": 0}, "rows of any age"),
        ({"audit": "off"}, "logged and rejected"),
        ({"audit": "report"}, "logged and rejected"),
        ({"fields": {"_op": "x"}}, "`_op` is then the bridge's own field"),
        ({"columns": {"rename": {"v": "_until"}}}, "`_until` is then the bridge's own field"),
    ],
)
def test_a_setting_that_would_break_the_copy(settings, reason):
    MappingSettings(database="d", **settings)
    with pytest.raises(ValidationError, match=reason):
        MappingSettings(database="d", changelog=True, **settings)


@pytest.mark.parametrize(
    ("definition", "reason"),
    [("SELECT tbname, ts, v FROM m", "has no deletes"), ("STABLE m WHERE g = 1", "has a tag filter")],
)
def test_a_topic_that_cannot_give_one(model, definition, reason):
    model.database()
    model.execute(METERS)
    with pytest.raises(StopError, match=reason):
        Mirror(model, model.topic(definition), changelog=True)
