"""Waits until a worker has converted all that the WAL held at one moment."""

from bridge.mirror.queue import VgroupQueue


class Barrier:
    """Asks the vnode for the WAL's end when it is made. Used on the worker's thread.

    Once it is passed, each row that TMQ gives for what was stored before then is committed or pending.
    """

    def __init__(self, queue: VgroupQueue) -> None:
        queue.raise_barrier()
        self.is_passed = False
        self._queue = queue
        self._number = queue.barriers
        self._end: int | None = None

    def follow(self, offset: int, cut: str | None) -> bool:
        """Takes the position of the pending transaction, and tells whether the barrier is passed."""
        if self._end is None and self._queue.confirmed_barriers >= self._number:
            self._end = self._queue.confirmed_to
        # A position with a cut lies inside the entry before its offset.
        whole_to = offset - 1 if cut else offset
        self.is_passed = self._end is not None and whole_to >= self._end
        return self.is_passed
