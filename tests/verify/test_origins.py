"""Whether two records of one WAL range came from one reading of it, when vgroups share a partition."""

from types import SimpleNamespace

import pytest

from bridge.verify.origins import Origins

OWN, NEXT, NEIGHBOUR = b"site/t/2/0-9", b"site/t/2/9-12", b"site/t/3/0-5"
MARKER, PAUSE = "marker", "pause"


@pytest.mark.parametrize(
    ("log", "one_reading"),
    [
        ([OWN, OWN], True),
        ([OWN, NEIGHBOUR, OWN], True),
        ([NEIGHBOUR, OWN, MARKER, OWN], True),
        ([OWN, PAUSE, NEIGHBOUR, OWN], True),
        ([OWN, MARKER, OWN], False),
        ([OWN, NEXT, OWN], False),
        ([NEIGHBOUR, OWN, MARKER, MARKER, OWN], False),
        ([NEIGHBOUR, OWN, MARKER, PAUSE, OWN], False),
    ],
)
def test_a_neighbour_s_commit_is_not_taken_for_the_end_of_a_reading(log, one_reading):
    origins, own = Origins(b"site/t/", {}, has_produce_times=True), []
    offset = time_ms = 0
    for entry in log:
        if isinstance(entry, bytes):
            message = SimpleNamespace(
                headers=lambda source=entry: [("tmq.source", source)], timestamp=lambda at=time_ms: (1, at)
            )
            origin = origins.of(("topic", 0), offset, message)
            own += [origin] * (entry == OWN)
        time_ms += 5000 * (entry == PAUSE)
        offset += entry != PAUSE

    assert (own[0] == own[1]) == one_reading
