"""What conversion needs from TDengine's catalog."""

from collections.abc import Sequence
from typing import Protocol

from bridge.blocks.columns import Column, Description
from bridge.blocks.scan import Scan
from bridge.mirror.ports import Topic


class Dialect(Protocol):
    """What the server's version tells."""

    @property
    def shows_dropped_children(self) -> bool: ...

    @property
    def may_rename_stable_columns(self) -> bool: ...


class TableCatalog(Protocol):
    def dialect(self) -> Dialect: ...

    def tag_filter(self, topic: Topic) -> str | None:
        """The WHERE condition of a supertable topic, as SQL."""

    def describe(self, database: str, table: str) -> Description | None: ...

    def columns_by_id(self, database: str, table: str) -> dict[int, Column] | None:
        """None if the server does not tell the ids."""

    def stables(self, database: str) -> list[str]: ...

    def tables_in(self, database: str, vgroup: int, limit: int) -> dict[str, str | None]:
        """The supertable of each of a vgroup's tables, or None for a normal table."""

    def stables_of(self, database: str, vgroup: int, tables: list[str]) -> dict[str, str | None]:
        """The same for these tables, at the same cost to the server. One that does not exist is left out."""

    def created_tables(self, database: str, vgroup: int) -> dict[str, tuple[str, int]]:
        """Each of a vgroup's tables with rows: its supertable or own name, and its creation in ms."""

    def stable_names(self, database: str) -> dict[int, str]:
        """Each supertable's name, by its uid."""

    def child_names(self, database: str, vgroup: int, stable: str, limit: int) -> dict[int, str]:
        """The names of a supertable's tables in one vgroup, by uid."""

    def table_names(self, database: str, vgroup: int, uids: list[int]) -> dict[int, str]:
        """The same for these tables. One that does not exist is left out."""

    def children(self, database: str, stable: str, tables: list[str], where: str | None = None) -> set[str]:
        """Those of these tables that are under the supertable, and whose tags meet the SQL condition."""

    def tags(
        self, database: str, stable: str, tags: Sequence[str], tables: list[str], vgroups: int = 1
    ) -> list[Scan] | None:
        """Rows of a name and these tags, of more tables perhaps. None if the supertable or a tag is gone.

        A normal table that has tags stands for its own supertable.
        `vgroups` is how many the database has, which decides the cheapest way to ask.
        """

    def stored(
        self, database: str, table: str, columns: Sequence[str], tables: list[str], times: list[int]
    ) -> Scan | None:
        """These tables' rows at these times: `columns`, the timestamp first, and the table's name.

        None if the supertable or normal table, or one of the columns, is gone.
        """
