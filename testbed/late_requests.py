"""A proxy for Kafka that makes a producer's requests arrive late, as a stalled network path can."""

import asyncio
import socket
import struct
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

from bridge.devstack.process import LOOPBACK
from testbed.proxy import Proxy

# Time for a broker to append the records that came before.
_APPEND_S = 0.2


class Api(IntEnum):
    PRODUCE = 0
    INIT_PRODUCER_ID = 22
    ADD_PARTITIONS_TO_TXN = 24
    END_TXN = 26


_FIRST_FLEXIBLE = {Api.PRODUCE: 9, Api.INIT_PRODUCER_ID: 2, Api.ADD_PARTITIONS_TO_TXN: 3, Api.END_TXN: 3}


@dataclass(frozen=True, slots=True)
class Request:
    api: Api
    transactional_id: str
    data: bytes

    @property
    def is_commit(self) -> bool:
        """In the versions of EndTxn that librdkafka speaks, the last byte tells a commit from an abort."""
        return self.api == Api.END_TXN and self.data[-1] == 1

    @property
    def is_abort(self) -> bool:
        return self.api == Api.END_TXN and not self.is_commit


@dataclass(eq=False, slots=True)
class LateRequest:
    """Stands for the first request that `selects` accepts."""

    selects: Callable[[Request], bool]
    request: Request | None = None
    port: int = 0
    reply: bytes = b""
    held: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    """Set once the broker has answered it."""

    def release(self) -> None:
        """Sends it to the broker that it was meant for, and waits for the answer."""
        assert self.request is not None
        with socket.create_connection((LOOPBACK, self.port), 30) as broker, broker.makefile("rb") as replies:
            broker.sendall(self.request.data)
            self.reply = replies.read(int.from_bytes(replies.read(4), "big"))
        if self.reply:
            self.released.set()


class KafkaProxy(Proxy):
    """A `Proxy` for a plaintext listener, which reads whole requests and can hold some back."""

    def __init__(self, delay_s: float = 0) -> None:
        super().__init__(delay_s)
        self.passed: Counter[tuple[str, Api]] = Counter()
        """The requests that went through, by transactional id and kind."""
        self._wanted: list[LateRequest] = []
        self._due: dict[str, list[LateRequest]] = {}
        self._produces: Counter[str] = Counter()
        """In each transactional id's current transaction."""
        self._releasing: dict[str, asyncio.Task[None]] = {}

    def hold(self, selects: Callable[[Request], bool]) -> LateRequest:
        """Keeps back the next such request and closes its connection, so that the client sends it again."""
        self._wanted.append(late := LateRequest(selects))
        return late

    def release_in_next_transaction(self, late: LateRequest) -> None:
        """Lets a held request arrive where it does most harm: between a transaction's first two Produces."""
        assert late.request is not None
        self._due.setdefault(late.request.transactional_id, []).append(late)

    def heal(self) -> None:
        self.stop_holding()
        super().heal()

    def stop_holding(self) -> None:
        """Forgets the requests that are wanted or held."""
        self._wanted, self._due = [], {}

    async def _next_request(self, client: asyncio.StreamReader, port: int) -> bytes:
        try:
            size = await client.readexactly(4)
            data = size + await client.readexactly(int.from_bytes(size, "big"))
        except asyncio.IncompleteReadError:
            return b""
        if (request := _parse(data)) is None:
            return data
        if late := next((late for late in self._wanted if late.selects(request)), None):
            self._wanted.remove(late)
            late.request, late.port = request, port
            late.held.set()
            return b""
        await self._let_late_ones_in(request)
        self.passed[request.transactional_id, request.api] += 1
        return data

    async def _let_late_ones_in(self, request: Request) -> None:
        name = request.transactional_id
        if request.api == Api.PRODUCE:
            self._produces[name] += 1
            if self._produces[name] == 2 and (due := self._due.pop(name, None)):
                self._releasing[name] = asyncio.create_task(_release(due))
        elif request.api != Api.ADD_PARTITIONS_TO_TXN:
            self._produces[name] = 0
        # The producer's requests to every broker wait meanwhile.
        if (releasing := self._releasing.get(name)) and not releasing.done():
            await asyncio.wait([releasing])


async def _release(due: list[LateRequest]) -> None:
    await asyncio.sleep(_APPEND_S)
    # A broker that is down refuses the connection, and its request stays unreleased.
    await asyncio.gather(*(asyncio.to_thread(late.release) for late in due), return_exceptions=True)


def _parse(data: bytes) -> Request | None:
    """None unless it is a transactional producer's. Each of these requests begins with that producer's id."""
    key, version, _, client_id_size = struct.unpack_from(">hhih", data, 4)
    if key not in _FIRST_FLEXIBLE:
        return None
    start = 14 + max(client_id_size, 0)
    if version >= _FIRST_FLEXIBLE[key]:
        # The header's empty list of tagged fields, and a length that takes one byte for a short id.
        size = data[start + 1] - 1
    else:
        (size,) = struct.unpack_from(">h", data, start)
    name = data[start + 2 : start + 2 + size].decode(errors="replace")
    return Request(Api(key), name, data) if size > 0 else None
