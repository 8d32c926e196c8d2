"""The audit's side of a vgroup's desk: errands that it waits for, and the journal that they lead to."""

from collections.abc import Callable
from concurrent.futures import Future, wait

from bridge.audit.ledger import Ledger, NewBeginningError
from bridge.errors import RetryError
from bridge.mirror.desk import Desk, Errand

# A query topic's position can take a minute and a half to pass entries that give it no rows.
_PATIENCE_S = 150
_NUDGE_AFTER_S = 5


class Link:
    """Used on the audit's thread. Every call can raise DeskClosedError or NewBeginningError."""

    def __init__(self, desk: Desk, ledger: Ledger, nudge: Callable[[], None] | None) -> None:
        """`nudge` adds an entry to the WAL. A quiet query topic needs one to move on to the WAL's end."""
        self.desk = desk
        self.ledger = ledger
        self._nudge = nudge

    def run(self, errand: Errand) -> bool:
        """False if the worker has refused it."""
        return _outcome(self.desk.submit(errand))

    def begin_opening(self) -> Errand:
        """Once it is done, the journal has a step of this desk, and no backlog would spoil a pass."""
        errand = Errand(catches_up=self._nudge is None)
        self.desk.submit(errand)
        return errand

    def read_on(self) -> None:
        """Afterwards the ledger has read what is committed. That is enough wherever the sums then agree."""
        self._read_to(None)

    def catch_up(self) -> None:
        """Afterwards the ledger has read every row that TMQ gives for what was stored when this began."""
        errand = Errand(catches_up=True)
        done = self.desk.submit(errand)
        if self._nudge and not wait([done], _NUDGE_AFTER_S).done:
            self._nudge()
        _outcome(done)
        self._read_to(errand.id)

    def save(self, *notes: bytes, completes: frozenset[str] = frozenset()) -> None:
        errand = Errand(notes=[*notes, self.ledger.note()], completes=completes)
        self.run(errand)
        self._read_to(errand.id)

    def _read_to(self, errand: int | None) -> None:
        beginnings = self.ledger.beginnings
        self.ledger.read_to(errand)
        if self.ledger.beginnings != beginnings:
            raise NewBeginningError


def _outcome(done: Future[bool]) -> bool:
    try:
        return done.result(_PATIENCE_S)
    except TimeoutError:
        if done.cancel():
            raise RetryError("The vgroup is too far behind to tell lost rows from late ones") from None
    # The worker has taken it, so a commit or the desk's closing will follow.
    return done.result()
