"""Draws the page: one document, which loads nothing but itself."""

import base64
import hashlib
from datetime import UTC, datetime
from importlib.resources import files

from tornado.template import Template

from bridge.mirror.troubles import STATES, wal_is_low, worst
from bridge.mirror.wording import duration, rate
from bridge.telemetry.page import markup, plots, summaries
from bridge.telemetry.page.notices import notices_of
from bridge.telemetry.page.overview import Overview, View
from bridge.telemetry.page.trends import SPAN_S, totals_of

_HTML, _STYLE, _SCRIPT = (
    files(__package__).joinpath(name).read_text(encoding="utf-8")
    for name in ("page.html", "page.css", "page.js")
)
# Tornado escapes every value that the template inserts.
_TEMPLATE = Template(_HTML, "page.html")


def _digest(text: str) -> str:
    """The page's policy allows only the script and the style that have these digests."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


class Page:
    """It draws each view only once, so that many viewers cost no more than one. For the HTTP thread."""

    def __init__(self, overview: Overview) -> None:
        self._overview = overview
        self._drawn: tuple[View, bytes] | None = None

    def html(self) -> bytes:
        view = self._overview.view()
        if self._drawn is None or self._drawn[0] is not view:
            self._drawn = view, self._draw(view)
        return self._drawn[1]

    def _draw(self, view: View) -> bytes:
        site, now, samples = view.site, view.own["time"], self._overview.trends.samples
        states = [mapping.state for mapping in site.mappings] or [view.own["state"]]
        if any(replica.config_error for replica in site.replicas):
            states.append("degraded")
        return _TEMPLATE.generate(
            site=site,
            state=worst(states),
            own=view.own,
            has_redis=view.others is not None,
            now=now,
            clock=f"{datetime.fromtimestamp(now, UTC):%Y-%m-%d %H:%M:%S} UTC",
            notices=notices_of(site),
            history={m.name: (*samples.get(m.name, ()), totals_of(m, now)) for m in site.mappings},
            span_s=SPAN_S,
            worst_first=lambda each: sorted(each, key=lambda one: STATES.index(one.state)),
            duration=duration,
            rate=rate,
            wal_is_low=wal_is_low,
            markup=markup,
            plots=plots,
            summaries=summaries,
            counted=summaries.counted,
            style=_STYLE,
            script=_SCRIPT,
            digest=_digest,
        )
