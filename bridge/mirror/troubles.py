"""Why a mapping is not `running`, whether its rows are safe, and what to do.

`/status`, the page, `status` and `check` all take their words from here.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, get_args

from bridge.errors import BridgeError, FencedError, StopError
from bridge.mirror.audit import AuditStatus
from bridge.mirror.holes import REQUESTED, Hole, Holes, merged
from bridge.mirror.ports import Topic
from bridge.mirror.wording import duration, hole_advice

State = Literal["stopped", "degraded", "unknown", "unowned", "starting", "running", "paused"]
STATES: tuple[State, ...] = get_args(State)
"""In the order in which one vgroup's state decides that of the whole."""

Kind = Literal[
    "stop",
    "wal",
    "dead_letters",
    "hole",
    "tdengine",
    "kafka",
    "schema_registry",
    "redis",
    "retry",
    "behind",
    "copy",
    "unowned",
    "unseen",
    "audit",
    "pause",
    "start",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
"""What needs a person most comes first."""

# Every other kind makes a mapping `degraded`. The audit's troubles hold up no row, and change no state.
_STATES: dict[Kind, State | None] = {
    "stop": "stopped",
    "unowned": "unowned",
    "unseen": "unknown",
    "audit": None,
    "pause": "paused",
    "start": "starting",
}

REMEDIES: dict[Kind, str] = {
    "tdengine": "Start TDengine and taosAdapter, or correct `tdengine.url`.",
    "kafka": "Start Kafka, or correct `kafka.bootstrap_servers` and `kafka.tls`.",
    "schema_registry": "Start the registry, or correct `schema_registry.url`.",
    "redis": "Start Redis, or correct the `redis` settings.",
}
"""For a service that cannot be reached."""

UNAUDITED = "It cannot be audited, so rows that TMQ never delivers go unnoticed."

# The alerts TmqBridgeWalHeadroomLow and TmqBridgeAuditBehind have the same bounds.
LOW_WAL_S = 1800
LATE_AUDIT_S = 300

_SERVICES: dict[str, Kind] = {
    "TDengine": "tdengine",
    "Kafka": "kafka",
    "schema registry": "schema_registry",
    "Redis": "redis",
}
# Each adapter's errors name its service in one of these two ways.
_SERVICE = re.compile(rf"({'|'.join(_SERVICES)})(?: at |: )")
_IF_IT_LASTS = "If this lasts, run `tmq-bridge check`."
_TRIES_AGAIN = f"The bridge tries again by itself. {_IF_IT_LASTS}"


@dataclass(frozen=True, slots=True)
class Trouble:
    """One cause of a state. The field names are those of `/status` and `status --json`."""

    kind: Kind
    reason: str
    """The cause, and its remedy."""
    vgroups: tuple[int, ...] = ()
    """Empty if it concerns all that a replica does for the mapping."""
    replicas: tuple[str, ...] = ()
    """Those that report it. A replica's own `/status` leaves this empty."""
    safety: str = ""
    """Whether rows are safe, and for how long."""

    @property
    def state(self) -> State | None:
        return _STATES.get(self.kind, "degraded")


def grouped(troubles: Iterable[Trouble]) -> list[Trouble]:
    """Gives each reason once, with all its vgroups and replicas, and the most urgent first."""
    found: dict[str, Trouble] = {}
    for trouble in sorted(troubles, key=lambda trouble: KINDS.index(trouble.kind)):
        known = found.get(trouble.reason, trouble)
        vgroups = {*known.vgroups, *trouble.vgroups} if known.vgroups and trouble.vgroups else set()
        replicas = {*known.replicas, *trouble.replicas}
        found[trouble.reason] = replace(
            known, vgroups=tuple(sorted(vgroups)), replicas=tuple(sorted(replicas))
        )
    return list(found.values())


def worst(states: Iterable[State | None], default: State = "running") -> State:
    return min(filter(None, states), key=STATES.index, default=default)


def main_trouble(state: State, troubles: Iterable[Trouble]) -> Trouble | None:
    """Chooses one of those that lead to this state. What holds up rows goes before what follows from it."""
    fitting = (trouble for trouble in troubles if trouble.state == state)
    return min(fitting, key=lambda trouble: trouble.kind in ("wal", "dead_letters", "hole"), default=None)


def main_reason(state: State, troubles: Iterable[Trouble]) -> str | None:
    """For a mapping."""
    if (trouble := main_trouble(state, troubles)) is None:
        return None
    return f"Vgroup {trouble.vgroups[0]}: {trouble.reason}" if trouble.vgroups else trouble.reason


# Causes, with their remedies


def with_remedy(text: str, remedy: str) -> str:
    """An error that ends in a full stop has its own remedy."""
    return text if text.endswith(".") else f"{text}. {remedy}".rstrip()


def of_error(error: BridgeError, service: Kind | None = None) -> Trouble:
    """`service` is the one that was asked, if the caller knows."""
    text = str(error)
    if isinstance(error, StopError):
        return Trouble("stop", text)
    if isinstance(error, FencedError):
        return Trouble("start", with_remedy(text, _IF_IT_LASTS))
    if service is None and (named := _SERVICE.search(text)):
        service = _SERVICES[named[1]]
    remedy = REMEDIES[service] if service and "unreachable" in text else _TRIES_AGAIN
    return Trouble(service or "retry", with_remedy(text, remedy))


def silent(service: Kind, name: str, limit_s: float) -> Trouble:
    return Trouble(service, f"{name} has not answered for more than {limit_s:g} s. {REMEDIES[service]}")


def stopped(mapping: str, reason: str) -> Trouble:
    """For a vgroup that tries again only after a command, a restart or a rebalance."""
    return Trouble("stop", f"{reason} If it stays stopped after that, run `tmq-bridge resume {mapping}`.")


def paused(mapping: str) -> Trouble:
    return Trouble("pause", f"It was paused. To go on, run `tmq-bridge resume {mapping}`.")


def wal_is_low(retention_s: int | None, headroom_s: float | None) -> bool:
    """A database that keeps little WAL has to use up half of it first."""
    if retention_s is None or headroom_s is None:
        return False
    return headroom_s < min(LOW_WAL_S, retention_s / 2)


def low_wal(database: str, retention_s: int) -> Trouble:
    return Trouble("wal", f"Unread WAL is running out. {keep_wal_longer(database, retention_s)}")


def keep_wal_longer(database: str, retention_s: int) -> str:
    name = database.replace("`", "``")
    return (
        f"To keep the WAL longer: ALTER DATABASE `{name}` WAL_RETENTION_PERIOD {max(86400, 2 * retention_s)}"
    )


def of_holes(mapping: str, dead_letter_topic: str | None, holes: Mapping[int, Holes]) -> list[Trouble]:
    """Gives one trouble for each cause, over all these vgroups. A copy that was asked for is no trouble."""
    by_cause: dict[str, list[tuple[int, Hole]]] = {}
    for vgroup, own in holes.items():
        for hole in own:
            if hole.cause not in REQUESTED:
                by_cause.setdefault(hole.cause, []).append((vgroup, hole))
    troubles = []
    for cause, found in by_cause.items():
        reason = hole_advice(mapping, reduce(merged, (hole for _, hole in found)))
        if cause == "bad_row" and dead_letter_topic:
            reason += f" The dead letters are in the Kafka topic `{dead_letter_topic}`."
        vgroups = tuple(sorted({vgroup for vgroup, _ in found}))
        troubles.append(Trouble("dead_letters" if cause == "bad_row" else "hole", reason, vgroups))
    return troubles


def of_audit(audit: AuditStatus, state: State) -> Trouble | None:
    """`state` is that of the audit's vgroup."""
    if audit.state == "unavailable":
        return Trouble("audit", f"{UNAUDITED} {audit.reason}")
    if state != "running" and state != "degraded":
        # The audit rests meanwhile.
        return None
    if audit.state == "failing":
        return Trouble("audit", f"The audit has failed, and will try again: {audit.reason}")
    if audit.overdue_s and audit.overdue_s > LATE_AUDIT_S:
        return Trouble(
            "audit",
            f"The audit is {duration(audit.overdue_s)} behind its schedule. If the vgroup has no lag, raise "
            "`audit.interval_s` or `audit.sweep_period_s`.",
        )
    return None


SUBSCRIBING = Trouble("start", f"It is subscribing to TMQ. {_IF_IT_LASTS}")
ACQUIRING = Trouble("start", f"It is taking over from the last checkpoint. {_IF_IT_LASTS}")
NO_LEADER = Trouble(
    "tdengine",
    "TDengine lists no leader for the vgroup. Start the node that `SHOW DNODES` lists as offline.",
)
SLOW_COMMIT = Trouble(
    "kafka",
    "Kafka does not finish a commit. Look for a broker that is down, or a partition with too few in-sync "
    "replicas.",
)
STANDSTILL = Trouble(
    "behind",
    "It has unread WAL, and its position stands still. Run `tmq-bridge check`. If that passes, restart the "
    "replica, which repeats no row.",
)
GROWING_LAG = Trouble(
    "behind",
    "Its lag keeps growing: rows are written faster than they are mirrored. Give the replica more CPU, or "
    "add replicas, up to one for each vgroup.",
)
STALLED_COPY = Trouble(
    "copy",
    "Its copy of stored rows does not advance. It reads only while no live row waits. If none does, look "
    "for its statement in `SHOW QUERIES`.",
)
UNOWNED = Trouble(
    "unowned",
    "No replica reports it: its owner has ended, is frozen, or cannot reach Redis. Another replica takes "
    "over from a dead or frozen one within seconds. If none runs, start one with `tmq-bridge run`.",
)
UNSEEN = Trouble("unseen", "Its owner cannot be seen from here until Redis is back.")


# Whether rows are safe

OTHERS_MIRROR = "This puts no row at risk, since other replicas have all the vgroups."


def with_safety(trouble: Trouble, retention_s: int | None, headrooms: list[float | None]) -> Trouble:
    """`headrooms` has the WAL's headroom for each vgroup that the trouble concerns."""
    match trouble.kind:
        case "dead_letters" | "hole" | "copy":
            safety = "These rows are safe for as long as TDengine stores them, which its KEEP decides."
        case "redis":
            safety = "This puts no row at risk: Kafka has the checkpoints, and mirroring goes on."
        case "audit":
            safety = "Mirroring goes on, but a row that TMQ leaves out is sent late or not at all."
        case "unseen":
            safety = "Whether its rows are safe is not known here. The owner's own page tells."
        case _:
            known = [headroom for headroom in headrooms if headroom is not None]
            safety = wal_safety(retention_s, min(known) if known and known == headrooms else None)
    return replace(trouble, safety=safety)


def wal_safety(retention_s: int | None, headroom_s: float | None) -> str:
    if retention_s is not None and retention_s < 0:
        return "Unread rows are safe: the WAL does not expire."
    if headroom_s is not None and headroom_s > 0:
        return f"Unread rows are safe in TDengine's WAL for {duration(headroom_s)} more."
    if headroom_s is not None:
        return "Unread WAL may have expired. Its rows are still stored, and `on_gap: backfill` copies them."
    if retention_s is not None:
        return f"TDengine's WAL keeps each unread row for {duration(retention_s)} from its writing."
    return "Unread rows are safe only while TDengine's WAL keeps them, which is an hour by default."


def expiry_advice(topic: Topic, headroom_s: float | None) -> str:
    safety = wal_safety(topic.wal_retention_s, headroom_s)
    if topic.wal_retention_s < 0:
        return safety
    return f"{safety} {keep_wal_longer(topic.database, topic.wal_retention_s)}"
