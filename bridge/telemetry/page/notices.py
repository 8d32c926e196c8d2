"""What the page puts first: the troubles of all mappings, the most urgent on top."""

from collections import Counter
from dataclasses import dataclass, field

from bridge.mirror.troubles import KINDS, Kind, Trouble
from bridge.status.states import MappingState, SiteState

_TITLES: dict[Kind, str] = {
    "stop": "Stopped",
    "wal": "Unread rows may expire",
    "dead_letters": "Dead letters",
    "hole": "Kafka may lack rows",
    "tdengine": "Waiting for TDengine",
    "kafka": "Waiting for Kafka",
    "schema_registry": "Waiting for the schema registry",
    "redis": "Waiting for Redis",
    "retry": "Trying again",
    "behind": "Falling behind",
    "copy": "A copy stands still",
    "unowned": "No owner",
    "unseen": "Out of sight",
    "audit": "The audit is held up",
    "pause": "Paused",
    "start": "Starting",
}
_NAMED_VGROUPS = 12


@dataclass(frozen=True, slots=True)
class Notice:
    key: str
    """Stays the same from one refresh to the next, also if a count in the reason grows."""
    tone: str
    """The state whose colour it has."""
    title: str
    reason: str
    concerns: dict[str, list[str]] = field(default_factory=dict)
    """The places that have this trouble, by the sentence that says whether their rows are safe."""


def notices_of(site: SiteState) -> list[Notice]:
    found = [(mapping, trouble) for mapping in site.mappings for trouble in mapping.troubles]
    notices: dict[str, Notice] = {}
    counts: Counter[Kind] = Counter()
    for mapping, trouble in sorted(found, key=lambda pair: KINDS.index(pair[1].kind)):
        if trouble.reason not in notices:
            counts[trouble.kind] += 1
            tone = "stopped" if trouble.kind == "wal" else trouble.state or "degraded"
            key = f"{trouble.kind}-{counts[trouble.kind]}"
            notices[trouble.reason] = Notice(key, tone, _TITLES[trouble.kind], trouble.reason)
        notices[trouble.reason].concerns.setdefault(trouble.safety, []).append(_where(site, mapping, trouble))
    refusals = [
        Notice(
            f"config-{number}",
            "degraded",
            "The configuration is refused",
            replica.config_error,
            {"It keeps the last good configuration, if it has had one.": [replica.owner]},
        )
        for number, replica in enumerate(site.replicas)
        if replica.config_error
    ]
    return sorted([*notices.values(), *refusals], key=lambda notice: notice.tone in ("paused", "starting"))


def _where(site: SiteState, mapping: MappingState, trouble: Trouble) -> str:
    where, count = mapping.name, len(trouble.vgroups)
    if count > 1 and count == len(mapping.vgroups):
        where += f", all {count} vgroups"
    elif count > _NAMED_VGROUPS:
        where += f", {count} vgroups"
    elif count:
        where += f", vgroup{'s' * (count > 1)} {', '.join(map(str, trouble.vgroups))}"
    if trouble.replicas and len(site.replicas) > 1:
        is_all = len(trouble.replicas) == len(site.replicas)
        where += f", on {'every replica' if is_all else ', '.join(trouble.replicas)}"
    return where
