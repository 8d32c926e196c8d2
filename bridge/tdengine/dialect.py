"""How TDengine's versions differ, where no question to the server can tell. docs/tmq.md lists them all.

What can be probed is not here: the catalog is asked for its columns, and JSON and blocks show their form.
"""

import re
from dataclasses import dataclass
from typing import Literal, Self

Evidence = Literal["run", "series run", "older", "read", "unknown", "too old"]
"""What the support of a version rests on. An `older` one precedes the one of its series that was run."""

OLDEST = "3.3.6.13"

_RUN = ((3, 3, 6, 13), (3, 3, 7, 5))
_READ = ((3, 3, 8), (3, 4, 0), (3, 4, 1), (3, 4, 2), (3, 4, 3))
_ADVICE: dict[Evidence, str] = {
    "run": "The bridge was tested on this version.",
    "series run": "The bridge was tested on {tested}, of the same series.",
    "older": "The bridge was never run on it. Upgrade TDengine to {tested} or later.",
    "read": (
        "The bridge was never run on it: it follows TDengine's source and docs, and was tested on a "
        "simulator. Run `tmq-bridge verify` before you rely on it."
    ),
    "unknown": (
        "The bridge was never run on it, and knows neither its source nor its docs. "
        "Run `tmq-bridge verify` before you rely on it."
    ),
    "too old": f"Upgrade TDengine to {OLDEST} or later.",
}
_CRASH = (
    " Its server can crash when TMQ reads the rows of a dropped table, if a table has a DECIMAL or has had "
    "ADD COLUMN. Drop no table whose rows are in the WAL, or upgrade to 3.3.7.5."
)


@dataclass(frozen=True, slots=True)
class Dialect:
    """For an unknown version, each property gives the answer that does no harm if it is wrong.

    The exception is a later 3.4, which is taken to merge blocks as its series does.
    """

    version: str
    numbers: tuple[int, ...]

    @classmethod
    def of(cls, version: str) -> Self:
        found = re.match(r"\d+(\.\d+)*", version)
        return cls(version, tuple(map(int, found[0].split("."))) if found else ())

    @property
    def evidence(self) -> Evidence:
        if tested := self._tested:
            numbers = self.numbers[:4]
            return "run" if numbers == tested else "older" if numbers < tested else "series run"
        if self.numbers[:3] in _READ:
            return "read"
        return "too old" if self.numbers and self.numbers < _RUN[0] else "unknown"

    @property
    def needs_warning(self) -> bool:
        return self.evidence not in ("run", "series run") or self.may_crash_at_dropped_rows

    @property
    def summary(self) -> str:
        advice = _ADVICE[self.evidence].format(tested=".".join(map(str, self._tested)))
        return f"TDengine is {self.version}. {advice}" + _CRASH * self.may_crash_at_dropped_rows

    @property
    def merges_blocks(self) -> bool:
        """A query topic's reply is one block of whole WAL entries, and so is never cut."""
        return (3, 4, 1) <= self.numbers < (3, 5)

    @property
    def may_crash_at_dropped_rows(self) -> bool:
        """`tqRetrieveTaosxBlock` frees memory twice. Which release of 3.3.6 mends that is not known."""
        return (3, 3, 6) <= self.numbers < (3, 3, 7, 5)

    @property
    def shows_dropped_children(self) -> bool:
        """A database topic delivers the rows that a child table got before it was dropped."""
        return self.evidence == "read" and self.numbers >= (3, 4, 2, 2)

    @property
    def may_rename_stable_columns(self) -> bool:
        return self.evidence == "unknown" or self.numbers >= (3, 4, 3)

    @property
    def may_read_from_followers(self) -> bool:
        """Its client has `enableFollowerRead`."""
        return self.numbers >= (3, 4, 3)

    @property
    def may_lock_accounts(self) -> bool:
        """A few logins with a wrong password may lock the user out."""
        return not self._is_3_3

    @property
    def has_login_tokens(self) -> bool:
        return self.numbers >= (3, 4)

    @property
    def has_reload_topic(self) -> bool:
        return self.numbers >= (3, 4)

    @property
    def grants_name_their_object(self) -> bool:
        """As in GRANT SUBSCRIBE ON TOPIC."""
        return self.numbers >= (3, 4)

    @property
    def _is_3_3(self) -> bool:
        return (3,) <= self.numbers < (3, 3, 9)

    @property
    def _tested(self) -> tuple[int, ...]:
        return next((tested for tested in _RUN if tested[:3] == self.numbers[:3]), ())
