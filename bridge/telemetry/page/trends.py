"""Each mapping's totals, and their last minutes for the plots."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bridge.mirror.troubles import State
from bridge.status.states import MappingState, SiteState

SPAN_S = 600
STEP_S = 5


@dataclass(frozen=True, slots=True)
class Totals:
    """Over all of a mapping's vgroups. A figure is None unless each of them has it."""

    time: float
    state: State
    rows_per_s: float | None
    lag: float | None
    wal_headroom_s: float | None


def totals_of(mapping: MappingState, unix_time: float) -> Totals:
    def total(join: Callable[[Iterable[float]], float], figures: Sequence[float | None]) -> float | None:
        known = [figure for figure in figures if figure is not None]
        return join(known) if known and len(known) == len(figures) else None

    vgroups = mapping.vgroups
    return Totals(
        unix_time,
        mapping.state,
        total(sum, [v.rows_per_s for v in vgroups]),
        total(sum, [v.lag for v in vgroups]),
        total(min, [v.wal_headroom_s for v in vgroups]),
    )


class Trends:
    """One thread calls `add`, which replaces `samples` whole, so any thread may read that."""

    def __init__(self) -> None:
        self.samples: dict[str, tuple[Totals, ...]] = {}
        """By mapping, oldest first."""
        self._added_at = -float(STEP_S)

    def is_due(self, unix_time: float) -> bool:
        # The clock may have been set back.
        return abs(unix_time - self._added_at) >= STEP_S

    def add(self, unix_time: float, site: SiteState) -> None:
        self._added_at, samples = unix_time, {}
        for mapping in site.mappings:
            kept = (old for old in self.samples.get(mapping.name, ()) if 0 < unix_time - old.time <= SPAN_S)
            samples[mapping.name] = (*kept, totals_of(mapping, unix_time))
        self.samples = samples
