"""The status page in Chromium, for sites that are made up. tests/e2e/test_status_page.py has real outages."""

import math
from contextlib import ExitStack, closing
from dataclasses import asdict, replace

import pytest
from playwright.sync_api import expect

from bridge.config.services import HttpSettings
from bridge.mirror import troubles
from bridge.mirror.audit import AuditStatus
from bridge.mirror.checkpoint import Checkpoint, Committed, Identity
from bridge.mirror.holes import Hole
from bridge.mirror.past_repairs import PastRepair
from bridge.mirror.ports import Topic
from bridge.mirror.status import MappingStatus, StoredMapping, VgroupStatus
from bridge.telemetry.page.markup import parts_of
from bridge.telemetry.page.overview import Overview
from bridge.telemetry.routes import Routes

MARKUP = '<img src=x onerror="document.title=1"></ul><script>document.body.remove()</script>'
NOW = 1_800_000_000
AUDIT = AuditStatus("running", audited_until=NOW - 200)


def vgroup(number, **changes):
    return replace(VgroupStatus(number, "running", None, 5000, 1, 1200, 3590, audit=AUDIT), **changes)


def mapping(name, vgroups, *found, **changes):
    """Each trouble concerns the first vgroup."""
    found = tuple(replace(trouble, vgroups=(vgroups[0].vgroup,)) for trouble in found)
    state = troubles.worst(each.state for each in (*vgroups, *found))
    return MappingStatus(name, state, None, tuple(vgroups), troubles=found, wal_retention_s=3600, **changes)


class Replica(ExitStack):
    """Serves the page for the reports that it is given."""

    def __init__(self):
        super().__init__()
        self.overview, self.now, self.port = Overview(), NOW, 0

    def listen(self):
        routes = Routes(HttpSettings(host="127.0.0.1", port=self.port), dict, list, self.overview)
        self.port = self.enter_context(closing(routes)).port

    def report(self, *mappings, others=(), stored=(), name="plant", after_s=1):
        """`others` has the mappings of each other replica. None stands for no Redis."""
        self.now += after_s
        common = {"name": name, "version": "1", "time": self.now, "state": "running", "config_error": None}
        own, *rest = (
            common | {"owner": f"edge-{number}/7", "mappings": list(map(asdict, each))}
            for number, each in enumerate([mappings, *(others or ())])
        )
        self.overview.take_own(own, stored)
        self.overview.take_others(None if others is None else rest)

    def show(self, page):
        page.goto(f"http://127.0.0.1:{self.port}/")


@pytest.fixture
def replica():
    with Replica() as replica:
        replica.listen()
        yield replica


def troubled_site(name="plant"):
    stop = troubles.stopped("wind", f"The table {MARKUP!r} is bad. Set `on_bad_row: dead_letter`.")
    letters = (Hole("bad_row", ("d1",), lacking=200),)
    copy = Hole("history", rows=40_000, share=0.4)
    mappings = (
        mapping(
            "power",
            [*map(vgroup, range(63)), vgroup(63, holes=(copy,), backfill=copy, backfill_left_s=300)],
            repairs=(PastRepair(NOW - 600, 5, None, 3),),
        ),
        mapping(
            "water",
            [vgroup(80, state="paused", lag=900, wal_headroom_s=300)],
            troubles.paused("water"),
            troubles.low_wal("water", 3600),
        ),
        mapping("gas" * 20, [vgroup(90, state="degraded", holes=letters)]),
        mapping("wind", [vgroup(70, state="stopped"), vgroup(69)], stop),
    )
    return mappings, {"name": name, "stored": [StoredMapping("gas" * 20, dead_letter_topic="letters")]}


def test_what_needs_a_person_comes_first_and_names_stay_text(replica, page):
    mappings, options = troubled_site(MARKUP)
    replica.report(*mappings, **options)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    replica.show(page)

    assert page.title() == f"stopped: {MARKUP}"
    assert page.locator("h2").all_inner_texts()[:5] == [
        "Stopped",
        "Unread rows may expire",
        "Dead letters",
        "Paused",
        "wind stopped",
    ]
    expect(page.locator("#stop-1")).to_contain_text(MARKUP)
    expect(page.locator("#wal-1")).to_contain_text(
        "water, vgroup 80: Unread rows are safe in TDengine's WAL for 5 min"
    )
    expect(page.locator("#dead_letters-1")).to_contain_text(
        "The dead letters are in the Kafka topic letters."
    )
    for text in "76,800 a second", "Copy (history): 40%, about 5 min left", "the audit sent 3 rows":
        expect(page.locator("#mapping-power")).to_contain_text(text)
    tops = [page.locator(part).bounding_box()["y"] for part in ("#notices", "#mappings", "#vgroups")]
    assert tops == sorted(tops)
    assert page.locator(".vgroup").count() == 64 + 4
    assert page.locator("main img, main script").count() == 0
    assert "`" not in "".join(page.locator("#stop-1, #dead_letters-1, #pause-1").all_inner_texts())
    assert set(requests) == {page.url}


def test_nothing_lies_beside_a_phones_screen(replica, page):
    mappings, options = troubled_site("x" * 200)
    replica.report(*mappings, **options)
    page.set_viewport_size({"width": 390, "height": 844})
    replica.show(page)

    outside = """[...document.querySelectorAll("main *:not(svg *)")]
        .filter(each => each.getBoundingClientRect().right > 390 || each.scrollWidth > each.clientWidth + 1)
        .map(each => each.outerHTML.slice(0, 80))"""
    assert page.evaluate(outside) == []
    for text in "WAL left5 min", "Auditedto 3 min ago":
        expect(page.locator("#vgroups-water .vgroup")).to_contain_text(text)


def test_a_refresh_keeps_scroll_and_selection_and_the_tab_outlasts_a_restart(replica, page):
    (power, water, _, wind), _ = troubled_site()
    replica.report(power, water)
    page.context.grant_permissions(["clipboard-read"])
    replica.show(page)
    statement = "ALTER DATABASE `water` WAL_RETENTION_PERIOD 86400"

    page.locator("#wal-1 button").click()
    assert page.evaluate("navigator.clipboard.readText()") == statement
    page.locator("#vgroups-power .vgroup").nth(30).scroll_into_view_if_needed()
    watched = page.locator("#vgroups-power").bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    # A new notice goes in front of the one that is selected.
    replica.report(power, water, wind)
    expect(page).to_have_title("stopped: plant")
    assert page.evaluate("getSelection().toString()") == statement
    assert page.locator("#vgroups-power").bounding_box()["y"] == pytest.approx(watched, abs=2)

    replica.close()
    expect(page).to_have_title("no answer: plant")
    expect(page.locator("#lost")).to_contain_text("What follows is from 2027-01-15 08:00:02 UTC")
    replica.report(power, water)
    replica.listen()
    expect(page).to_have_title("degraded: plant")
    expect(page.locator("#lost")).to_be_hidden()
    assert page.evaluate("getSelection().toString()") == statement


def test_plots_have_a_scale_and_outlast_an_outage(replica, page):
    stored = [StoredMapping("m", Topic("db", "database", "c", "db", None, "", True, 0, (2,), 3600))]
    for step in range(110):
        replica.report(mapping("m", [vgroup(2, lag=step % 2)]), stored=stored, after_s=5)
    for _ in range(10):
        replica.report(MappingStatus("m", "degraded", None, ()), stored=stored, after_s=5)
    replica.show(page)

    rows, lag, _ = page.locator("figure").all()
    assert [plot.locator(".scale span").all_inner_texts() for plot in (rows, lag)] == [
        ["2,000", "0"],
        ["100", "0"],
    ]
    expect(lag.locator("strong")).to_have_text("unknown")
    line = lag.locator(".line").evaluate(
        "path => { const box = path.getBBox(); return [box.width, box.height] }"
    )
    # Of 600 s across, the last 50 are empty. A lag of 1 is a hundredth of the height.
    assert line == [545, 1]
    assert math.isclose(float(lag.locator("rect").get_attribute("width")), 50)


def test_it_shows_each_owner_and_says_what_it_cannot_see(replica, page):
    topic = Topic("db", "database", "c", "db", None, "", True, 0, (2, 3, 4), 3600)
    checkpoint = Checkpoint(Identity("c", "db", "k"), 77, (2, 3, 4), written_after=NOW - 599)
    stored = [StoredMapping("m", topic, {4: Committed(checkpoint, 0)})]
    # The third replica is cut off from TDengine, and has not learnt that the second has its vgroup.
    others = [[mapping("m", [vgroup(3)])], [mapping("m", [vgroup(3, state="degraded", lag=None)])]]
    replica.report(mapping("m", [vgroup(2)]), others=others, stored=stored)
    replica.show(page)

    assert page.title() == "unowned: plant"
    assert page.locator(".owner").all_inner_texts() == ["no owner", "edge-0/7", "edge-1/7"]
    expect(page.locator("#unowned-1")).to_contain_text(
        "m, vgroup 4: Unread rows are safe in TDengine's WAL for 50 min"
    )

    replica.report(mapping("m", [vgroup(2)]), others=None, stored=stored)
    expect(page).to_have_title("unknown: plant")
    expect(page.locator("header")).to_contain_text("without Redis, the others cannot be seen")
    assert page.locator(".owner").all_inner_texts() == ["owner unknown", "owner unknown", "edge-0/7"]


@pytest.mark.parametrize(
    ("reason", "marked"),
    [
        ("Set `a: b`, or run `tmq-bridge resume m`.", [("code", "a: b"), ("command", "tmq-bridge resume m")]),
        ("The table 'a`b`c' and the topic's `key`.", [("code", "key")]),
        (
            "Run in TDengine: GRANT READ ON `d`.* TO `u`; DROP TOPIC `t`;",
            [("statement", "GRANT READ ON `d`.* TO `u`; DROP TOPIC `t`;")],
        ),
        ("Drop it: DROP TOPIC `t`. Then `x`.", [("statement", "DROP TOPIC `t`"), ("code", "x")]),
    ],
)
def test_a_command_keeps_the_backticks_that_belong_to_it(reason, marked):
    assert [part for part in parts_of(reason) if part[0] != "text"] == marked
