"""The status page, as Chromium builds it."""

import os
import subprocess
from contextlib import closing
from dataclasses import asdict, replace
from html.parser import HTMLParser

from bridge.config.services import HttpSettings
from bridge.mirror.audit import AuditStatus
from bridge.mirror.holes import Hole
from bridge.mirror.status import MappingStatus, VgroupStatus
from bridge.telemetry.routes import Routes
from bridge.telemetry.trends import Trends

MARKUP = '<img src=x onerror="document.title=1"></table><script>document.body.remove()</script>'
NOW = 1_800_000_000
_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
_QUIET += " --disable-component-update --disable-sync"


class Dom(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts += filter(None, [data.strip()])

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


def history(mappings_at, name="plant"):
    """The last status of twelve minutes, and their trends."""
    trends = Trends()
    for second in range(-720, 1):
        mappings = list(map(asdict, mappings_at(second)))
        status = {"name": name, "owner": "edge/7", "version": "1", "time": NOW + second, "config_error": None}
        trends.add(status := status | {"state": mappings[-1]["state"], "mappings": mappings})
    return status, trends


def vgroup(number, second):
    audit = AuditStatus("running", audited_until=NOW - 200, missing_rows=3)
    return VgroupStatus(number, "running", None, 5000 + second, -second, 1200, 3000, audit=audit)


def in_chromium(folder, status, trends, *options):
    with closing(Routes(HttpSettings(host="127.0.0.1", port=0), lambda: status, list, trends)) as routes:
        command = ["chromium", "--headless", *_QUIET.split(), f"--user-data-dir={folder}", *options]
        # Chromium refuses to run as root with its sandbox.
        command += ["--no-sandbox"] * (os.geteuid() == 0)
        command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        url = f"http://127.0.0.1:{routes.port}/"
        return subprocess.run([*command, url], capture_output=True, text=True, check=True).stdout


def test_it_shows_each_vgroup_and_names_stay_text(tmp_path):
    reason = f"The table {MARKUP} is bad. Set `on_bad_row: dead_letter`."

    def mappings(second):
        healthy = tuple(vgroup(number, second) for number in range(64))
        stopped = replace(vgroup(70, second), state="stopped", reason=reason, lag=None, wal_headroom_s=60)
        stopped = replace(stopped, holes=(Hole("tags"), Hole("bad_row"), Hole("tags")))
        yield MappingStatus("power", "running", None, healthy if second % 5 == 0 else (), 64)
        yield MappingStatus("wind", "stopped", f"Vgroup 70: {reason}", (vgroup(69, second), stopped), 3)

    dom = Dom(in_chromium(tmp_path, *history(mappings, name=MARKUP), "--dump-dom"))

    assert not dom.all("img") + dom.all("script")
    assert [v for _, found in dom.elements for k, v in found.items() if k in ("src", "href")] == ["data:,"]
    assert (dom.texts.count(MARKUP), dom.texts.count(reason)) == (1, 1)
    assert dom.texts.index("wind") < dom.texts.index("70") < dom.texts.index("69") < dom.texts.index("power")
    assert len(dom.all("tr")) == 2 + 66
    assert dom.texts.count("holes: tags, bad_row") == 1
    assert {"1,200", "50 min", "60 s", "to 3 min ago, 3 repaired"} <= set(dom.texts)
    unknown_lag, _, _, lag, *_ = (path["d"] for path in dom.all("path"))
    # The lag has fallen steadily for ten minutes: from the top left corner to the bottom right one.
    assert (unknown_lag, lag[:5], lag[-7:], lag.count(",")) == ("", "M1,0L", " 120,20", 121)
