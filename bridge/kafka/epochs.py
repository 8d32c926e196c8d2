"""Keeps a commit's late request from ending the next transaction.

An EndTxn request names the producer's epoch, and not its transaction. When a connection breaks, librdkafka
sends the request again and raises nothing. The first copy may still arrive, and then commits whatever part of
a later transaction the broker has: rows without their checkpoint, or the reverse (KAFKA-17754). Kafka refuses
that copy only once the epoch has changed. So the requests are counted. A slow link or a frozen process
changes no count, and costs no epoch.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Protocol

from bridge.errors import FencedError, ReacquireError
from bridge.mirror.checkpoint import Checkpoint, Committed
from bridge.mirror.ports import Batch, Sink

log = logging.getLogger(__name__)


class Epoch(Sink, Protocol):
    """A sink with one producer. Making it fences every earlier one."""

    @property
    def ended_once(self) -> bool:
        """Whether its last commit is known to have sent only one EndTxn request."""


class RenewingSink:
    """Commits in one epoch for as long as each commit takes one request, and otherwise goes on in a new one.

    `read` gives the vgroup's checkpoint in Kafka, from a hint.

    Thread: the one that made it, which is the vgroup's worker or an operator's command.
    """

    def __init__(
        self, name: str, open_epoch: Callable[[], Epoch], read: Callable[[Committed], Committed | None]
    ) -> None:
        self._name = name
        self._open_epoch = open_epoch
        self._read = read
        self._epoch: Epoch | None = open_epoch()
        self._repeated: Committed | None = None
        """The last commit, if a copy of its request may still be on its way."""

    def commit(self, batches: Sequence[Batch], checkpoint: Checkpoint) -> Committed:
        epoch = self._safe_epoch()
        stored = epoch.commit(batches, checkpoint)
        if not epoch.ended_once:
            self._repeated = stored
        return stored

    def forget(self, batches: Sequence[Batch] = ()) -> None:
        """Deletes the vgroup's checkpoint, and closes the sink."""
        self._safe_epoch().forget(batches)
        self.close()

    def close(self) -> None:
        epoch, self._epoch = self._epoch, None
        if epoch is not None:
            epoch.close()

    def _safe_epoch(self) -> Epoch:
        if self._epoch is None:
            raise ReacquireError("The producer is closed")
        if (last := self._repeated) is not None:
            log.debug("%s takes a new epoch, since its last commit may have been sent twice", self._name)
            self.close()
            self._epoch = self._open_epoch()
            # Kafka gives an epoch to whoever asks, even to an owner that was fenced while it was frozen. So
            # only the checkpoint shows that nobody else has committed meanwhile.
            found = self._read(last)
            if found is None or found.checkpoint != last.checkpoint:
                raise FencedError("A command or another replica has moved its checkpoint. Nothing is lost")
            self._repeated = None
        return self._epoch
