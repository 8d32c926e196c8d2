"""Lays a mapping's last minutes out as SVG paths. A unit is a second across, and a hundredth upwards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby

from bridge.mirror.troubles import State
from bridge.mirror.wording import duration, rate
from bridge.telemetry.page.trends import SPAN_S, STEP_S, Totals

# The least scales, so that a figure which is next to nothing also looks it.
_LEAST_ROWS_PER_S = 10
_LEAST_LAG = 100
# Samples that lie further apart than this are not joined, as after the process was frozen.
_GAP_S = 3 * STEP_S


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    figure: str | None
    """The present one. None if it is not known."""
    unit: str
    top: str
    """The upper end of the scale, which begins at 0."""
    line: str
    area: str


@dataclass(frozen=True, slots=True)
class Band:
    """A time in which the mapping was not `running`."""

    state: State
    x: int
    width: int


def plots_of(samples: Sequence[Totals], retention_s: int | None) -> Iterator[Plot]:
    """The last sample is the present one."""
    times, spell = [sample.time for sample in samples], "{:,.0f}".format
    rates, lags = [sample.rows_per_s for sample in samples], [sample.lag for sample in samples]
    yield _plot("Rows", "a second", times, rates, _round_top(rates, _LEAST_ROWS_PER_S), rate)
    yield _plot("Lag", "WAL entries", times, lags, _round_top(lags, _LEAST_LAG), spell)
    if retention_s is None or retention_s > 0:
        headrooms = [sample.wal_headroom_s for sample in samples]
        yield _plot("WAL left", "at least", times, headrooms, retention_s or 3600, duration)


def bands_of(samples: Sequence[Totals]) -> Iterator[Band]:
    now = samples[-1].time
    for state, run in groupby(samples, lambda sample: sample.state):
        places = [_x(sample.time, now) for sample in run]
        if state != "running":
            left = max(places[0] - STEP_S, 0)
            yield Band(state, left, max(places[-1] - left, 0))


def _round_top(values: Sequence[float | None], least: int) -> int:
    peak = max([least, *filter(None, values)])
    tops: Iterator[int] = (digit * 10**power for power in count() for digit in (1, 2, 5))
    return next(top for top in tops if top >= peak)


def _plot(
    title: str,
    unit: str,
    times: Sequence[float],
    values: Sequence[float | None],
    top: float,
    spell: Callable[[float], str],
) -> Plot:
    """An unknown value leaves a gap."""
    runs: list[list[tuple[int, int]]] = []
    last_time = None
    for time, value in zip(times, values, strict=True):
        if value is not None:
            if last_time is None or time - last_time > _GAP_S:
                runs.append([])
            runs[-1].append((_x(time, times[-1]), round(100 * (1 - min(max(value / top, 0), 1)))))
        last_time = None if value is None else time
    line = area = ""
    for run in runs:
        points = " ".join(f"{x},{y}" for x, y in run)
        # The first point comes twice, so that a single sample shows as a dot.
        line += f"M{run[0][0]},{run[0][1]}L{points}"
        area += f"M{run[0][0]},100L{points}V100Z"
    return Plot(title, None if values[-1] is None else spell(values[-1]), unit, spell(top), line, area)


def _x(time: float, now: float) -> int:
    return max(round(SPAN_S - (now - time)), 0)
