"""Tells which repairs a commit has made, so that the last few can be shown."""

from collections.abc import Iterator
from dataclasses import dataclass

from bridge.mirror.holes import COPIED, Cause, Holes, of_cause
from bridge.mirror.ports import Output

KEPT_REPAIRS = 5


@dataclass(frozen=True, slots=True)
class PastRepair:
    """The field names are those of `/status`."""

    time: float
    vgroup: int
    cause: Cause | None
    """The cause of the hole that was closed. None for rows that the audit has sent."""
    rows: int | None
    """How many were sent, where the commit tells."""


def repairs_of(
    unix_time: float, vgroup: int, before: Holes, after: Holes, output: Output
) -> Iterator[PastRepair]:
    """`before` and `after` are the holes of the last checkpoint, and of the one committed with `output`."""
    if sent := output.missing_rows + output.different_rows:
        yield PastRepair(unix_time, vgroup, None, sent)
    # A hole whose rows could not be judged has only changed its cause.
    if not before or not set(of_cause(after, "unverified")) <= set(before):
        return
    copies = of_cause(before, *COPIED)
    for cause in dict.fromkeys(hole.cause for hole in before):
        if not of_cause(after, cause):
            is_only_copy = len(copies) == 1 and cause in COPIED
            rows = copies[0].rows + output.history_rows if is_only_copy else None
            if rows != 0:
                yield PastRepair(unix_time, vgroup, cause, rows)
