"""The end of a vgroup's safe reading, at which items enter the worker's queue."""

from bridge.mirror.queue import DroppedUnread, Incomplete, ReadRequest, VgroupQueue, WalItem, cut_of


class Outlet:
    """Knows how far the worker has been given the WAL. Used on the reader's thread."""

    def __init__(self, queue: VgroupQueue) -> None:
        self.queue = queue
        self._request = queue.request
        self.position = ReadRequest(None)
        """Where the next item must start. Its offset is None while the worker wants nothing."""

    @property
    def has_new_request(self) -> bool:
        return self.queue.request is not self._request

    def take_new_request(self) -> bool:
        """Whether the worker has asked for another position, which voids all that is held for it."""
        request = self.queue.request
        if request is self._request:
            return False
        self._request = self.position = request
        return True

    def deliver(self, item: WalItem) -> None:
        self.queue.put(self._request, item)
        self.position = ReadRequest(item.end, cut_of(item))

    def warn(self, item: Incomplete | DroppedUnread) -> None:
        self.queue.put(self._request, item)
