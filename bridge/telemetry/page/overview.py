"""The whole site, as one replica sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bridge.mirror.status import StoredMapping
from bridge.status.live import Live, Report
from bridge.status.site import mapping_state, site_state
from bridge.status.states import SiteState
from bridge.status.stored import Inspection
from bridge.telemetry.page.trends import Trends

# Redis is read every second, and a call to it fails after two.
_OTHERS_LIFE_S = 6


@dataclass(frozen=True, eq=False)
class View:
    own: Report
    """That of `/status`."""
    stored: Sequence[StoredMapping]
    others: Sequence[Report] | None
    """None if Redis could not be read."""

    @cached_property
    def site(self) -> SiteState:
        live = Live([self.own, *(self.others or ())], has_redis=self.others is not None)
        stored = {mapping.name: mapping for mapping in self.stored}
        # Another replica may already have a configuration with further mappings.
        names = dict.fromkeys([*stored, *(m["name"] for report in live.replicas for m in report["mappings"])])
        mappings = [
            mapping_state(stored.get(name, StoredMapping(name)), Inspection(), live, self.own["time"])
            for name in names
        ]
        return site_state(self.own["name"] or "tmq-bridge", live, mappings, [])


class Overview:
    """The main thread calls `take_own`, and the reporter's `take_others`. Any thread may call `view`."""

    def __init__(self) -> None:
        self.trends = Trends()
        self._own = View({}, (), None)
        self._others: tuple[float, Sequence[Report] | None] = 0, None
        self._view = self._own

    def take_own(self, status: Report, stored: Sequence[StoredMapping]) -> None:
        self._own = View(status, stored, None)

    def take_others(self, reports: Sequence[Report] | None) -> None:
        now = self._own.own["time"]
        self._others = now, reports
        if self.trends.is_due(now):
            self.trends.add(now, self.view().site)

    def view(self) -> View:
        """Gives the same object until there is news, so that its site is put together only once."""
        own, (read_at, others), view = self._own, self._others, self._view
        if own.own["time"] - read_at > _OTHERS_LIFE_S:
            others = None
        if view.own is not own.own or view.others is not others:
            view = self._view = replace(own, others=others)
        return view
