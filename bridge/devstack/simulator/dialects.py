"""The versions of TDengine that the simulator can stand for.

3.3.6 and 3.3.7 were compared with real servers. The later ones follow TDengine's source and docs. The
simulator does not share `bridge/tdengine/dialect.py`, so that it can show a mistake there.
"""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True, slots=True)
class Dialect:
    version: str
    absent_columns: frozenset[str] = frozenset()
    """Of system tables, each as `table.column`."""
    has_blobs: bool = True
    selects_into_stables: bool = True
    """INSERT INTO a supertable can take a query, which names the tables."""
    forces_all_consumers_out: bool = False
    """DROP TOPIC FORCE evicts the consumers of every topic."""
    guards_logins: bool = False
    """It has tokens, locks an account after failed logins, and ends sessions at a change of password."""
    reloads_topics: bool = False
    """It has RELOAD TOPIC, and lets a column that a topic uses be altered."""
    merges_blocks: bool = False
    """A query topic's reply is one block of whole entries."""
    batches_tags: bool = False
    """SET TAG can name several tables or a supertable, and has JSON of a new form."""
    answers_at_once: bool = False
    """No request is parked, a seek is the client's own matter, and a rebalance keeps the WAL's range."""
    follows_tables_by_reading: bool = False
    """SET TAG hides no table. A supertable topic's group learns of one only by reading its creation."""
    shows_dropped_children: bool = False
    """A database topic delivers the rows of a dropped child table, while its supertable lasts."""
    tags_normal_tables: bool = False
    renames_stable_columns: bool = False
    deletes_by_value: Literal["no", "row by row", "in one entry"] = "no"
    """The source logs such a delete row by row. One entry stands for a release whose source was not seen."""

    @property
    def lists_column_ids(self) -> bool:
        return "ins_columns.col_id" not in self.absent_columns


DEFAULT = Dialect("3.3.7.5")
_3_4_0 = Dialect(
    "3.4.0.9", frozenset({"ins_topics.meta", "ins_topics.type"}), guards_logins=True, reloads_topics=True
)
_3_4_1 = replace(
    _3_4_0,
    version="3.4.1.6",
    merges_blocks=True,
    batches_tags=True,
    answers_at_once=True,
    follows_tables_by_reading=True,
)
_3_4_2 = replace(_3_4_1, version="3.4.2.8", shows_dropped_children=True, tags_normal_tables=True)
DIALECTS = {
    "3.3.6": Dialect(
        "3.3.6.13",
        frozenset({"ins_columns.col_id"}),
        has_blobs=False,
        selects_into_stables=False,
        forces_all_consumers_out=True,
    ),
    "3.3.7": DEFAULT,
    "3.3.8": Dialect("3.3.8.8"),
    "3.4.0": _3_4_0,
    "3.4.1": _3_4_1,
    "3.4.2": _3_4_2,
    "3.4.3": replace(_3_4_2, version="3.4.3.9", renames_stable_columns=True, deletes_by_value="row by row"),
}
