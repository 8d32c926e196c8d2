"""The status page at `/`: one document with no script, which loads nothing else."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from itertools import groupby
from typing import Any

from tornado.template import Template

from bridge.mirror.status import STATES
from bridge.mirror.wording import duration
from bridge.telemetry.trends import SPAN_S, Sample, Trends

_WIDTH, _HEIGHT = 120, 20
# `tmq-bridge status` has the same two bounds.
_NEAR_S = 900
_BEHIND_S = 300

# Tornado escapes every value that the template inserts.
_TEMPLATE = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"), "page.html")

Report = dict[str, Any]


class Page:
    """It draws each status only once, so that many viewers cost no more than one. For the HTTP thread."""

    def __init__(self, trends: Trends) -> None:
        self._trends = trends
        self._drawn: tuple[Report, bytes] | None = None

    def of(self, status: Report) -> bytes:
        if self._drawn is None or self._drawn[0] is not status:
            self._drawn = status, self._draw(status)
        return self._drawn[1]

    def _draw(self, status: Report) -> bytes:
        now, samples = status["time"], self._trends.samples
        return _TEMPLATE.generate(
            status=status,
            clock=f"{datetime.fromtimestamp(now, UTC):%Y-%m-%d %H:%M:%S} UTC",
            minutes=SPAN_S // 60,
            near_s=_NEAR_S,
            duration=duration,
            notes=_notes,
            worst_first=lambda reports: sorted(reports, key=lambda report: STATES.index(report["state"])),
            audit_of=lambda vgroup: _audit(vgroup["audit"], now),
            plot=lambda mapping, v, figure: _plot(
                samples.get((mapping["name"], v["vgroup"]), ()), figure, now
            ),
        )


def _notes(mapping: Report) -> list[tuple[str, str]]:
    """Each reason once, with the vgroups that have it. A reason ends in its remedy."""
    vgroups: dict[str, list[str]] = defaultdict(list)
    for vgroup in mapping["vgroups"]:
        audit = vgroup["audit"] or {}
        trouble = audit.get("reason") and f"The audit is {audit['state']}: {audit['reason']}"
        for reason in filter(None, [vgroup["reason"], trouble]):
            vgroups[reason].append(str(vgroup["vgroup"]))
    own = mapping["reason"]
    notes = [("", own)] if own and not own.endswith(tuple(vgroups)) else []
    for reason, ids in vgroups.items():
        is_all = len(ids) == len(mapping["vgroups"]) > 1
        notes.append(
            ("All vgroups:" if is_all else f"Vgroup{'s' * (len(ids) > 1)} {', '.join(ids)}:", reason)
        )
    return notes


def _audit(audit: Report | None, now: float) -> tuple[str, bool]:
    """A summary, and whether it needs attention."""
    if audit is None:
        return "", False
    if audit["audited_until"] is not None:
        parts = [f"to {duration(now - audit['audited_until'])} ago"]
    else:
        parts = ["not yet" if audit["state"] in ("starting", "running") else audit["state"]]
    counts = {
        "repaired": audit["missing_rows"] + audit["different_rows"],
        "unrepaired": audit["unrepaired_rows"],
        "surplus": audit["surplus_rows"],
    }
    parts += [f"{count:,} {word}" for word, count in counts.items() if count]
    if is_late := (audit["overdue_s"] or 0) > _BEHIND_S:
        parts.append(f"{duration(audit['overdue_s'])} behind")
    return ", ".join(parts), is_late or bool(counts["unrepaired"]) or audit["state"] in (
        "failing",
        "unavailable",
    )


def _plot(samples: Sequence[Sample], figure: str, now: float) -> tuple[str, float]:
    """An SVG path on a scale from 0 to the peak, and that peak. An unknown value leaves a gap."""
    points = [(sample.time, getattr(sample, figure)) for sample in samples if now - sample.time <= SPAN_S]
    peak = max((value for _, value in points if value is not None), default=0)
    scale, strokes = _HEIGHT / peak if peak > 0 else 0, []
    for is_known, run in groupby(points, lambda point: point[1] is not None):
        if is_known:
            places = [
                f"{_WIDTH * (1 - (now - time) / SPAN_S):.0f},{_HEIGHT - max(value, 0) * scale:.0f}"
                for time, value in run
            ]
            # The first place comes twice, so that a single sample shows as a dot.
            strokes.append(f"M{places[0]}L{' '.join(places)}")
    return "".join(strokes), peak
