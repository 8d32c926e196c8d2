"""Keeps one emitter's plans, and has the missing ones made."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from bridge.blocks.columns import Layout
from bridge.records.context import MappingContext
from bridge.records.declared import declared_layout, declared_places
from bridge.records.encode import Fitted, Plan
from bridge.records.families import Family
from bridge.records.planner import Planner

Pair = tuple[Family, Layout]
_Key = tuple[Family, Layout | int]
"""A block's own layout, or just its precision if it shares the plan for the family's declared columns."""

# A new family waits for Kafka to make its topic and take its schema, so many are planned side by side.
_MANY_FAMILIES = 4
_PLANNING_THREADS_A_MAPPING = 128
_MAX_NAMES = 20_000


class Plans:
    """Plans are cached by a family's identity, so a table that is looked up again gets no earlier one's.

    It belongs to one emitter, and so to one thread.
    """

    def __init__(self, context: MappingContext, most: int) -> None:
        self._planner = Planner(context)
        self._threads = _PLANNING_THREADS_A_MAPPING // max(len(context.topic.vgroups), 1)
        self._most = most
        self._plans: dict[_Key, Plan] = {}
        self._names: set[str] = set()
        """Each adds room for a plan, or thousands of normal tables would evict each other's."""
        self._last: dict[Pair, Fitted | None] = {}
        """The last answer, since one message is usually like the one before."""

    def of(self, needed: list[Pair]) -> dict[Pair, Fitted | None]:
        """Gives the plan for each family and layout, or None for a family that is not mirrored."""
        if not all(pair in self._last for pair in needed):
            self._last = self._fit({pair: declared_places(*pair) for pair in needed})
        return self._last

    def _fit(self, needed: dict[Pair, tuple[int, ...] | None]) -> dict[Pair, Fitted | None]:
        keys: dict[Pair, _Key] = {
            (family, layout): (family, layout.precision if places else layout)
            for (family, layout), places in needed.items()
            if family.mirrored
        }
        if len(self._plans) > self._most + min(len(self._names), _MAX_NAMES):
            self._plans = {key: self._plans[key] for key in keys.values() if key in self._plans}
            self._names.clear()
        self._names.update(family.name for family, _ in keys)
        self._make([key for key in dict.fromkeys(keys.values()) if key not in self._plans])
        fitted: dict[Pair, Fitted | None] = dict.fromkeys(needed)
        for (family, layout), key in keys.items():
            places = needed[family, layout] or range(len(layout.columns))
            fitted[family, layout] = Fitted(self._plans[key], layout, places)
        return fitted

    def _make(self, missing: list[_Key]) -> None:
        by_family = defaultdict(list)
        for family, own in missing:
            by_family[family].append((family, own))
        if len(by_family) >= _MANY_FAMILIES and self._threads > 1:
            with ThreadPoolExecutor(self._threads, "planner") as pool:
                made = list(pool.map(self._plan, by_family.values()))
        else:
            made = list(map(self._plan, by_family.values()))
        for plans in made:
            self._plans |= plans

    def _plan(self, keys: list[_Key]) -> dict[_Key, Plan]:
        plans: dict[_Key, Plan] = {}
        for family, own in keys:
            layout = own if isinstance(own, Layout) else declared_layout(family.description.columns, own)
            plans[family, own] = self._planner.plan(family, layout)
        return plans
