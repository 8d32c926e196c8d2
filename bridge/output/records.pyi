from collections.abc import Iterator

from bridge.mirror.ports import Record

class Records:
    """Kafka records whose keys and values lie in one buffer, so that none needs a Python object.

    Conversion fills it once. Afterwards only the order of its records changes, when the sink sorts them by
    partition. Indexing copies a record out of the buffer, which is slow and meant for the rare cases.

    Thread: the vgroup's worker. It has no lock, and compiled code reads and sorts it without the GIL.
    """

    size: int
    """The bytes of all keys and values."""
    topics: list[str]
    """The Kafka topics that the records may go to."""
    keyless: bool
    """Whether some of the records may have no key."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Record: ...
    def __iter__(self) -> Iterator[Record]: ...
