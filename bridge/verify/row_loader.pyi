from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from confluent_kafka import Message

from bridge.verify.formats import WriterSchema
from bridge.verify.layout import RecordLayout
from bridge.verify.ledger import Ledger
from bridge.verify.origins import RecordOrigin
from bridge.verify.scope import Span
from bridge.verify.values import Convert, UnreadableError

class Converter:
    """Converts a row in place. A value that is not of its column's type stays as text, and then differs."""

    def __init__(self, converts: Sequence[Convert | None]) -> None: ...
    def __call__(self, row: list[Any]) -> list[Any]: ...

def add_stored(
    ledger: Ledger, rows: Iterable[tuple[Any, ...]], convert: Converter, table_ids: Mapping[str, int | None]
) -> int:
    """Each row begins with its table's name, and is left out if that has no id. Returns how many it read."""

def runs(messages: list[Message]) -> list[list[Message]]:
    """Parts them into runs: of one partition, with no offset left out, and with the same headers.

    An error or event stands alone.
    """

class Plan:
    """What `RecordLoader` needs of a layout for each record."""

    def __init__(self, layout: RecordLayout) -> None: ...

class Route:
    def __init__(self, plan: Plan, table_id: int, table: str) -> None: ...

class RecordLoader:
    """Puts records into the ledger. For one thread."""

    records: int
    """Within the span."""
    foreign: int
    """Those whose `fields` show them to be another site's."""
    first_produced_ms: int | None
    """The earliest Kafka timestamp among those that begin a run of live records."""

    def __init__(
        self,
        ledger: Ledger,
        span: Span,
        decode: Callable[[str, bytes | None, bytes], tuple[WriterSchema, dict[str, Any]]],
        route: Callable[[str, WriterSchema, str], Route | None],
        refuse: Callable[[Message, RecordOrigin, UnreadableError], None],
        delete: Callable[[RecordLayout, str, dict[str, Any], Message, RecordOrigin], None] | None,
    ) -> None:
        """`route` is asked once for each schema and table, and gives None for a table that is left out.

        `delete` takes a changelog's deletes, each with its table.
        """

    def add(self, topic: str, run: list[Message], origin: RecordOrigin) -> None: ...
