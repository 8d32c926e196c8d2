"""What conversion needs from TDengine's catalog."""

from collections.abc import Sequence
from typing import Protocol

from bridge.blocks.columns import Column, Description
from bridge.blocks.scan import Scan


class TableCatalog(Protocol):
    def describe(self, database: str, table: str) -> Description | None: ...

    def columns_by_id(self, database: str, table: str) -> dict[int, Column]: ...

    def stables(self, database: str) -> list[str]: ...

    def stables_of(self, database: str, tables: list[str]) -> dict[str, str | None]:
        """None for a normal table. A table that does not exist is left out."""

    def tags(self, database: str, stable: str, tags: Sequence[str], tables: list[str]) -> list[Scan] | None:
        """Rows of a name and these tags, of more tables perhaps. None if the supertable or a tag is gone."""

    def stored(
        self, database: str, table: str, columns: Sequence[str], tables: list[str], times: list[int]
    ) -> Scan | None:
        """These tables' rows at these times: `columns`, the timestamp first, and the table's name.

        None if the supertable or normal table, or one of the columns, is gone.
        """
