"""The parts of statements that the repairer and the audit share, so that both see the same rows."""

from bridge.mirror.ports import Topic
from bridge.records.digest import EARLIEST, LATEST
from bridge.tdengine.sql import identifier, literal
from bridge.tdengine.topic_sql import TopicSql


def tables_of_topic(topic: Topic) -> list[str]:
    """The conditions on `ins_tables` that choose the topic's tables from those of its database."""
    # Virtual tables hold no rows of their own, and TMQ shows none for them.
    where = ["`type` IN ('CHILD_TABLE', 'NORMAL_TABLE')"]
    if topic.table is not None:
        where.append(f"(`stable_name` = {literal(topic.table)} OR `table_name` = {literal(topic.table)})")
    return where


def aliased(database: str, table: str, definition: TopicSql) -> str:
    """What follows FROM. The topic's filter and select list may use its alias for the table."""
    name = identifier(database, table)
    return f"{name} {identifier(definition.table_alias)}" if definition.table_alias else name


def between(time: str, first: int, last: int) -> list[str]:
    """The conditions on the quoted column `time`. Both bounds are included."""
    # In nanoseconds, 64 bits span only the years 1677 to 2262. A bound outside them leaves no row out.
    where = [f"{time} >= {first}"] if first > EARLIEST else []
    return [*where, f"{time} <= {last}"] if last < LATEST else where
