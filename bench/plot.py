"""Draws the table of speed targets in docs/performance.md as docs/performance.svg."""

import re
from dataclasses import dataclass
from pathlib import Path

from matplotlib import pyplot

_PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_ROW = re.compile(
    r"^\| `\w+` \| (?P<measure>[^|]+) \| At (?P<bound>least|most) (?P<target>[\d.]+) "
    r"\| (?P<median>[\d.]+) \((?P<low>[\d.]+) to (?P<high>[\d.]+)\)",
    re.MULTILINE,
)
_MET, _MISSED = "#1a7f37", "#bc4c00"


@dataclass(frozen=True, slots=True)
class _Result:
    """Each ratio is scaled to its target, so that 1 or more meets it."""

    label: str
    median: float
    worst: float
    best: float


def _result(row: re.Match[str]) -> _Result:
    target, power = float(row["target"]), 1 if row["bound"] == "least" else -1
    median, *ends = ((float(row[name]) / target) ** power for name in ("median", "low", "high"))
    label = f"{row['measure']}: {row['median']}, target {row['target']}"
    return _Result(label, median, min(ends), max(ends))


def main() -> None:
    section = _PAGE.read_text(encoding="utf-8").split("\n## Speed\n")[1].split("\n## ")[0]
    results = [_result(row) for row in _ROW.finditer(section)]
    # Text stays text and the ids are fixed, so that the file changes only with the figures.
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "bench", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(9, 1 + 0.3 * len(results)), layout="constrained")
    for line, result in enumerate(results):
        color, marker = (_MET, "o") if result.median >= 1 else (_MISSED, "X")
        axes.hlines(line, result.worst, result.best, color=color)
        axes.plot(result.median, line, marker, color=color)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks([0.25, 0.5, 1, 2, 4, 8], ["1/4", "1/2", "Target", "2", "4", "8"])
    axes.set_yticks(range(len(results)), [result.label for result in results])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    axes.set_xlabel("Times as good as the target: the median, worst and best turn")
    figure.savefig(_PAGE.with_suffix(".svg"), metadata={"Creator": None, "Date": None})


if __name__ == "__main__":
    main()
