"""Draws the table of the bridge beside the connector in docs/performance.md as docs/performance.svg."""

import re
from pathlib import Path

from matplotlib import pyplot

_PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_ROW = re.compile(r"^\| ([^|]+) \| ([\d,.]+) \| ([\d,.]+) \|", re.MULTILINE)
_SIDES = {"Bridge": "#0969da", "Connector": "#8c959f"}


def main() -> None:
    section = _PAGE.read_text(encoding="utf-8").split("\n## Speed\n")[1].split("\n#")[0]
    rows = _ROW.findall(section)
    # Text stays text and the ids are fixed, so that the file changes only with the figures.
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "bench", "font.size": 10})
    figure, panels = pyplot.subplots(len(rows) // 2, 2, figsize=(8, 0.55 * len(rows)), layout="constrained")
    for axes, (measure, *figures) in zip(panels.flat, rows, strict=True):
        values = [float(text.replace(",", "")) for text in figures]
        bars = axes.barh(list(_SIDES), values, color=list(_SIDES.values()))
        axes.bar_label(bars, figures, padding=4)
        axes.set_title(measure, loc="left", fontsize=10)
        axes.set_xlim(0, 1.3 * max(values))
        axes.set_xticks([])
        axes.tick_params(length=0)
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(_PAGE.with_suffix(".svg"), metadata={"Creator": None, "Date": None})


if __name__ == "__main__":
    main()
