"""What a run costs, and how its figures are printed."""

import statistics
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Cost:
    rows: int
    seconds: float
    cpu_s: float
    peak_mb: float
    server_cpu_s: float = 0
    """Of taosd and taosAdapter, if the benchmark was told their process ids."""

    @property
    def cpu_us(self) -> float:
        """A row."""
        return self.cpu_s / self.rows * 1e6

    @property
    def rows_per_s(self) -> float:
        return self.rows / self.seconds


def cpu_s(pid: int) -> float:
    """Of all threads. This is Linux's clock for another process, which is finer than /proc."""
    return time.clock_gettime(~pid << 3 | 2)


def cpu_ns_by_owner(pid: int) -> Counter[str]:
    """Of the threads that live now. Python names none of its own to the kernel."""
    own, owners = Path(f"/proc/{pid}/comm").read_text(), Counter[str]()
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            name = (thread / "comm").read_text()
            owner = "Python" if name == own else "librdkafka" if name.startswith("rdk:") else "libtaos"
            owners[owner] += int((thread / "schedstat").read_text().split()[0])
    return owners


def memory_mb(pid: int, field: str = "VmHWM") -> float:
    """The resident peak, or with `VmRSS` the present."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def spread(values: Iterable[float], form: str = ".2f") -> str:
    """The median, with the least and the most."""
    ordered = sorted(values)
    middle = format(statistics.median(ordered), form)
    return middle if len(ordered) == 1 else f"{middle} ({ordered[0]:{form}} to {ordered[-1]:{form}})"


def print_target(measure: str, values: Sequence[float], most: float, unit: str, detail: str) -> bool:
    """Returns whether the median is at most the target."""
    return _print_verdict(measure, values, most, statistics.median(values) <= most, unit, detail)


def print_gain(measure: str, values: Sequence[float], least: float, unit: str, detail: str) -> bool:
    """Returns whether the median is at least the target."""
    return _print_verdict(measure, values, least, statistics.median(values) >= least, unit, detail)


def figures(turns: Sequence[Sequence[Cost]], name: str) -> list[list[float]]:
    return [[getattr(cost, name) for cost in turn] for turn in turns]


def against(pairs: Sequence[Sequence[float]], form: str) -> str:
    """The medians of each turn's first and second figures."""
    return " against ".join(format(statistics.median(side), form) for side in zip(*pairs, strict=True))


def ratios(pairs: Sequence[Sequence[float]]) -> list[float]:
    return [first / second for first, second in pairs]


def _print_verdict(
    measure: str, values: Sequence[float], target: float, is_met: bool, unit: str, detail: str
) -> bool:
    figure = spread(values, ".0f" if unit == "ms" else ".2f")
    print_row([measure, f"{figure} {unit}; target {target:.3g}: {'met' if is_met else 'MISSED'}; {detail}"])
    return is_met


def print_head(*titles: str) -> None:
    print()
    print_row(titles)
    print("|" + "---|" * len(titles))


def print_row(cells: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
