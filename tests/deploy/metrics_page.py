"""Rewrites the table in docs/metrics.md from the catalogue: python -m tests.deploy.metrics_page"""

import re

from bridge.telemetry.catalogue import METRICS
from tests.deploy.chart import ROOT

PAGE = ROOT / "docs/metrics.md"
_HEAD = "| Prometheus name | OTLP name | Kind | Labels | Meaning |\n|---|---|---|---|---|\n"


def current_page():
    before, _, rest = PAGE.read_text().partition(_HEAD)
    rows = (
        f"| `{m.prometheus_name}` | `{m.otel_name}` | {m.kind} | {', '.join(m.labels)} | {m.description} |\n"
        for m in METRICS
    )
    return before + _HEAD + "".join(rows) + re.sub(r"\A(\|.*\n)*", "", rest)


if __name__ == "__main__":
    PAGE.write_text(current_page())
