"""What TDengine lacks for the proposed mappings, and the making of all of it or none."""

from collections.abc import Sequence
from dataclasses import dataclass

from bridge.errors import BridgeError, StopError
from bridge.mirror.ports import Topic
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.own_topics import missing_topics
from bridge.tdengine.sql import identifier
from bridge.tdengine.topic_room import lack_of_room

_DAY_S = 86400
_FEWER = "Or choose fewer databases with --database."


@dataclass(frozen=True, slots=True)
class UndoableStep:
    statement: str
    undo: str


class Preparation:
    def __init__(self, catalog: Catalog, topics: Sequence[Topic]) -> None:
        self._catalog = catalog
        without_wal = sorted({topic.database for topic in topics if topic.wal_retention_s == 0})
        alters = (f"ALTER DATABASE {identifier(database)} WAL_RETENTION_PERIOD" for database in without_wal)
        self.retentions = [UndoableStep(f"{alter} {_DAY_S}", f"{alter} 0") for alter in alters]
        """TDengine refuses a topic on a database that keeps no WAL, and `run` never changes a database."""
        missing = missing_topics(catalog, topics)
        self.topics = [
            UndoableStep(own.statement, f"DROP TOPIC IF EXISTS {identifier(own.name)}") for own in missing
        ]
        lack = lack_of_room(catalog, missing) if missing else None
        self.obstacle = lack and f"{lack} {_FEWER}"

    @property
    def steps(self) -> list[UndoableStep]:
        return self.retentions + self.topics

    def carry_out(self) -> None:
        """A step can fail though there seemed to be room, and then the earlier ones are undone."""
        if self.obstacle:
            raise StopError(f"Nothing was created or written. {self.obstacle}")
        done: list[UndoableStep] = []
        try:
            for step in self.steps:
                self._catalog.blocks(step.statement)
                done.append(step)
        except BridgeError as error:
            left = " ".join(f"{step.undo};" for step in reversed(done) if not self._undo(step))
            outcome = f"To undo the rest, run: {left}" if left else "TDengine is as it was."
            raise StopError(f"Nothing was written. {str(error).rstrip('.')}. {outcome}") from None

    def _undo(self, step: UndoableStep) -> bool:
        try:
            self._catalog.blocks(step.undo)
        except BridgeError:
            return False
        return True
