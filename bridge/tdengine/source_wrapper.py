"""The base of a `Source` that adds one thing to another."""

from collections.abc import Sequence

from bridge.mirror.ports import Message, Source, WalRange


class SourceWrapper:
    """Passes every call on."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def poll(self, timeout_s: float) -> Message | None:
        return self._source.poll(timeout_s)

    def assignment(self) -> dict[int, WalRange | None] | None:
        return self._source.assignment()

    def positions(self, vgroups: Sequence[int]) -> dict[int, int]:
        return self._source.positions(vgroups)

    def seek(self, vgroup: int, offset: int) -> bool:
        return self._source.seek(vgroup, offset)

    def committed(self, vgroups: Sequence[int]) -> dict[int, int]:
        return self._source.committed(vgroups)

    def close(self) -> None:
        self._source.close()
