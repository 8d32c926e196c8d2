"""Which of a database's tables a mapping mirrors. The checkpoint keeps it, so that a wider one is noticed."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TableFilter:
    """The default has every table."""

    tables: tuple[str, ...] = ("*",)
    not_tables: tuple[str, ...] = ()
    stables: tuple[str, ...] = ("*",)
    not_stables: tuple[str, ...] = ()
    """These four are the `include` and `exclude` of the mapping's `tables` and `stables`."""
    topic_sql: str = ""
    """The definition of a supertable topic, which names the supertable and may filter by tags."""
