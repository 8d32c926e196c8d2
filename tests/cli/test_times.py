import pytest

from bridge.cli.common import parse_time


@pytest.mark.parametrize(
    "text",
    [
        "2023-11-14T22:13:20.123456789Z",
        "2023-11-14 23:13:20,123456789+01:00",
        "20231114T221320.123456789Z",
    ],
)
def test_a_fraction_is_kept_in_every_iso_form_and_rounded_up(text):
    assert [parse_time(text, precision) for precision in range(3)] == [
        1_700_000_000_124,
        1_700_000_000_123_457,
        1_700_000_000_123_456_789,
    ]
