"""Looks at a topic's WAL through a TMQ group of its own, so that no bridge loses a vgroup to it."""

import random
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from bridge.errors import RetryError, UnreachableError
from bridge.mirror.ports import Source, Topic, WalRange
from bridge.service.wiring import Wiring

_TRIES = 6


@dataclass(frozen=True, slots=True)
class Wal:
    ranges: dict[int, WalRange]
    read_after: float
    """A Unix time at which no vgroup had passed its `end`."""


@contextmanager
def inspect(wiring: Wiring, topic: Topic) -> Iterator[tuple[Source, Wal]]:
    """A consumer that has every vgroup, at the WAL's beginning."""
    group = f"{wiring.group}.inspect"
    for attempt in range(_TRIES):
        # Two commands at once share the vgroups. Both leave, and chance decides who is back first.
        time.sleep(random.uniform(0, 2 * attempt))
        if attempt and topic.leaders:
            # A group keeps the addresses that its vgroups had when it was made. One that is in use stays.
            with suppress(RetryError):
                wiring.catalog.drop_group(topic.name, group, force=False)
        with closing(wiring.upstream.subscribe(topic, topic.name, group)) as source:
            now = time.time()
            try:
                ranges = {vgroup: wal for vgroup, wal in (source.assignment() or {}).items() if wal}
            except UnreachableError:
                if attempt or not topic.leaders:
                    raise
                continue
            if ranges.keys() == set(topic.vgroups):
                yield source, Wal(ranges, now)
                return
    raise RetryError(
        f"TMQ does not give the group {group} every vgroup of {topic.name!r}: another command is using it, "
        "or a vnode is down. Try again."
    )


def read_wal(wiring: Wiring, topic: Topic) -> Wal:
    with inspect(wiring, topic) as (_, wal):
        return wal
