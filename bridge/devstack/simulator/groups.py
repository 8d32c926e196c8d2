"""A consumer group on one topic, as the server keeps it."""

import random
from dataclasses import dataclass

from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.storage import Table
from bridge.devstack.simulator.topics import Scanner, Topic


@dataclass(eq=False, slots=True)
class Member:
    session_timeout_s: float
    max_poll_interval_s: float
    polled_at: float
    silent_since: float | None = None
    """When its heartbeats stopped. They come from a thread of their own, so only with the whole process."""

    def overdue(self, now: float) -> bool:
        silent_s = 0 if self.silent_since is None else now - self.silent_since
        return silent_s > self.session_timeout_s or now - self.polled_at > self.max_poll_interval_s


class Group:
    def __init__(self, topic: Topic, name: str, chance: random.Random) -> None:
        self.topic = topic
        self.name = name
        self.members: list[Member] = []
        self.owners: dict[int, Member] = {}
        self.committed: dict[int, int] = {}
        self.scanners: dict[int, Scanner] = {}
        self.hidden: set[Table] = set()
        """The tables that a database topic no longer delivers to this group."""
        self.known = set(topic.database.tables)
        """The tables that it has been shown, where a supertable topic learns them by reading."""
        self.made_at = {vgroup: wal.end for vgroup, wal in topic.database.wals.items()}
        self.epoch = 0
        self._chance = chance
        self.nodes = {vgroup: wal.node for vgroup, wal in topic.database.wals.items()}

    def hide(self, table: Table) -> None:
        """Copies a server bug: after SET TAG, a database topic takes the table for a dropped one."""
        if self.topic.kind == "db":
            self.hidden.add(table)

    def reaches(self, vgroup: int) -> bool:
        """A group keeps the addresses that its vgroups had when it was made."""
        return self.nodes[vgroup] == self.topic.database.wals[vgroup].node

    def vgroups_of(self, member: Member) -> list[int]:
        return sorted(vgroup for vgroup, owner in self.owners.items() if owner is member)

    def join(self, member: Member) -> None:
        if self.nodes.keys() != self.topic.database.wals.keys():
            raise Code.NOT_READY()
        self.members.append(member)
        self.rebalance()

    def leave(self, member: Member) -> None:
        if member in self.members:
            self.members.remove(member)
            self.rebalance()

    def commit(self, vgroup: int, offset: int) -> None:
        self.committed[vgroup] = offset
        self.topic.database.wals[vgroup].append()

    def rebalance(self, *, sticky: bool = True) -> None:
        """Evens out the vgroups. Which member gets an odd one is left to chance."""
        wals, before = self.topic.database.wals, self.owners
        order = self._chance.sample(self.members, len(self.members))
        share, odd = divmod(len(wals), len(order) or 1)
        room = {member: share + (at < odd) for at, member in enumerate(order)}
        self.owners = {}
        vgroups = self._chance.sample(list(wals), len(wals))
        for vgroup in vgroups:
            if sticky and vgroup in before and room.get(before[vgroup]):
                self.owners[vgroup] = before[vgroup]
                room[before[vgroup]] -= 1
        seats = [member for member in order for _ in range(room[member])]
        self.owners.update(zip([v for v in vgroups if v not in self.owners], seats, strict=False))
        for vgroup, wal in wals.items():
            if self.owners.get(vgroup) is not before.get(vgroup):
                wal.append()
        self.epoch += 1
