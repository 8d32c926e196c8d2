"""The clients that change the campaign's tables while they are mirrored.

They keep clear of inputs for which TDengine's WAL and its stored rows disagree: each table has one writer,
and no insert is under way while a supertable is altered.
"""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count

from bridge.devstack.admin import Admin
from bridge.devstack.meters import Meters
from chaos.lives import PREFIX, STABLES, Execute, Life, Lives
from chaos.rig import FAILURES, Rig, TrialError, running

_WRITERS = 2
_LIVES_A_WRITER = 20
_WRITE_PERIOD_S = 0.1
_ALTER_PERIOD_S = 20
_SHARE_OF_ENDS = 0.1
"""Of a writer's steps, those that end a life. A life then lasts 20 s on average."""
_PATIENCE_S = 180


class Changes:
    """Writers of short-lived tables, a client that sets the meters' tags, and one that alters supertables."""

    def __init__(self, rig: Rig, seed: int, tag_period_s: float, drops: bool = True) -> None:
        self.lives = Lives(rig.meters.database)
        self._rig = rig
        self._seed = seed
        self._tag_period_s = tag_period_s
        self._drops = drops
        self._done: list[str] = []
        self._writer_locks = [threading.Lock() for _ in range(_WRITERS)]
        self._other = Meters(rig.meters.database, 0, stable=STABLES[1])
        self._other.create(rig.execute)

    @property
    def done(self) -> Counter[str]:
        return Counter(self._done)

    @contextmanager
    def running(self) -> Iterator[None]:
        clients: list[Callable[[random.Random, threading.Event], None]]
        clients = [self._set_tags, self._alter, *(partial(self._churn, n) for n in range(_WRITERS))]
        with ExitStack() as stack:
            for number, client in enumerate(clients):
                stack.enter_context(running(partial(client, random.Random(f"{self._seed}/change/{number}"))))
            yield
        wanted = {"tags set", "supertables altered", "tables created"}
        wanted |= {"tables dropped", "tables made again"} if self._drops else set()
        if missing := wanted - set(self._done):
            raise TrialError(f"The trial had no {min(missing)}, so it shows nothing about them.")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No short-lived table is written or changed meanwhile, and no supertable is altered."""
        with _holding(self._writer_locks):
            yield

    def _set_tags(self, chance: random.Random, stop: threading.Event) -> None:
        # Half of the changes of tags are these, and the other half are those of short-lived tables.
        while not stop.wait(2 * self._tag_period_s * chance.uniform(0.5, 1.5)):
            with suppress(*FAILURES):
                self._rig.meters.set_tag(self._rig.execute, chance.randrange(self._rig.tables))
                self._done.append("tags set")

    def _alter(self, chance: random.Random, stop: threading.Event) -> None:
        while not stop.wait(_ALTER_PERIOD_S * chance.uniform(0.5, 1.5)):
            with self.paused(), _holding(self._rig.writer_locks), suppress(*FAILURES):
                chance.choice([self._rig.meters, self._rig.meters, self._other]).alter(self._rig.execute)
                self._done.append("supertables altered")

    def _churn(self, writer: int, chance: random.Random, stop: threading.Event) -> None:
        names = (f"{PREFIX}{writer}_{number}" for number in count())
        share_of_tags = _WRITE_PERIOD_S / (2 * self._tag_period_s * _WRITERS)
        living: list[Life] = []
        while not stop.is_set():
            with suppress(*FAILURES), Admin(self._rig.url) as admin:
                while not stop.wait(_WRITE_PERIOD_S):
                    with self._writer_locks[writer]:
                        draw = chance.random()
                        if len(living) < _LIVES_A_WRITER:
                            living.append(self._begin(next(names), chance))
                        elif draw < _SHARE_OF_ENDS:
                            living += self._end(living.pop(chance.randrange(len(living))), chance)
                        elif draw < _SHARE_OF_ENDS + share_of_tags:
                            chance.choice(living).set_tag(admin.execute)
                            self._done.append("tags set")
                        else:
                            chance.choice(living).write(admin.execute, chance.randint(1, 5))
            stop.wait(0.5)

    def _begin(self, table: str, chance: random.Random) -> Life:
        life = self.lives.begin(table, chance.choice(STABLES))
        if chance.random() < 0.5:
            with suppress(*FAILURES):
                life.write(self._rig.execute, chance.randint(1, 5), creating=True)
        if not life.rows or life.doubtful:
            self._insist(life.create)
        self._done.append("tables created")
        return life

    def _end(self, life: Life, chance: random.Random) -> list[Life]:
        """Returns the life that takes over its name, if any. Some tables stay, and so owe every row."""
        fate = chance.random()
        if fate < 0.2 or not self._drops:
            return []
        self._insist(life.drop)
        self._done.append("tables dropped")
        if fate < 0.5:
            return []
        successor = self._begin(life.table, chance)
        self._done.append("tables made again")
        if successor.stable != life.stable:
            self._done.append("tables made again under another supertable")
        return [successor]

    def _insist(self, statement: Callable[[Execute], None]) -> None:
        """Repeats a statement until it succeeds, so that the log knows which tables exist."""
        deadline = time.monotonic() + _PATIENCE_S
        while True:
            try:
                return statement(self._rig.execute)
            except FAILURES as error:
                if time.monotonic() > deadline:
                    raise TrialError(f"TDengine keeps refusing a change of tables: {error}") from None
            time.sleep(0.5)


@contextmanager
def _holding(locks: Iterable[threading.Lock]) -> Iterator[None]:
    with ExitStack() as stack:
        for lock in locks:
            stack.enter_context(lock)
        yield
