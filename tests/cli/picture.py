"""Makes docs/status.svg and docs/page.png from a run of ten minutes on the server at TDENGINE_URL.

python -m tests.cli.picture
"""

import io
import math
import os
import socket
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace

from rich.console import CONSOLE_SVG_FORMAT, Console

from bridge.cli.opening import open_mappings
from bridge.cli.status_view import view
from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess, command, write_config
from bridge.devstack.kafka import Kafka
from bridge.devstack.meters import Meters
from bridge.devstack.redis import Redis
from bridge.operations.status.monitor import SiteMonitor
from bridge.telemetry.page.trends import SPAN_S
from testbed.browser import chromium
from tests.cli.reference import DOCS
from tests.support.waiting import eventually

URL = os.environ["TDENGINE_URL"]
DATABASES = {"grid": 3, "water": 1}


def main(stack):
    kafka, redis, admin = map(stack.enter_context, (Kafka(), Redis(), Admin(URL)))
    loads = [Meters(database, 60) for database in DATABASES]
    for meters, (database, vgroups) in zip(loads, DATABASES.items(), strict=True):
        admin.execute(f"CREATE DATABASE {database} VGROUPS {vgroups} BUFFER 16")
        stack.callback(admin.drop_database, database)
        meters.create(admin.execute)
        meters.write(admin.execute, 200)
    config = {
        "name": "plant-a",
        "tdengine": {"url": URL},
        "kafka": {"bootstrap_servers": kafka.bootstrap_servers},
        "redis": {"url": redis.url},
        "mappings": [{"database": database} for database in DATABASES],
    }
    path = write_config(redis.folder / "bridge.yaml", config)
    bridges = [stack.enter_context(BridgeProcess(path)) for _ in range(2)]
    done = threading.Event()

    def write():
        with closing(Admin(URL)) as writer:
            while not done.wait(1):
                for meters in loads:
                    meters.write(writer.execute, round(12 + 6 * math.sin(time.monotonic() / 50)))

    (writer := threading.Thread(target=write)).start()
    stack.callback(writer.join)
    stack.callback(done.set)
    monitor = SiteMonitor(*open_mappings(path, None))

    def settled():
        site = monitor.state()
        grid = site.mappings[0].vgroups
        is_shared = len({v.owner for v in grid}) == 2
        return site.ok and is_shared and all(v.rows_per_s and v.wal_headroom_s for v in grid) and site

    monitor.refresh()
    eventually(settled, 180)
    time.sleep(SPAN_S * 0.75)
    command(path, "pause", "water").check_returncode()
    command(path, "backfill", "grid", "--no-wait", "--rate", "1200").check_returncode()
    time.sleep(SPAN_S * 0.25)
    save(eventually(settled))
    save_page(bridges[0])


def save_page(bridge):
    html = bridge.get("/")[1].replace(f"{socket.gethostname()}/", "host/")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 600}, color_scheme="dark")
        page.set_content(html)
        page.screenshot(path=DOCS / "page.png", full_page=True)


def save(site):
    def anywhere(vgroup):
        return replace(vgroup, owner=vgroup.owner.replace(socket.gethostname(), "host"))

    site = replace(site, mappings=[replace(m, vgroups=list(map(anywhere, m.vgroups))) for m in site.mappings])
    console = Console(record=True, width=84, file=io.StringIO(), force_terminal=True)
    console.print(view(site))
    # Without the web font, the picture fetches nothing.
    form = CONSOLE_SVG_FORMAT
    form = form[: form.index("@font-face")] + form[form.index(".{unique_id}-matrix") :]
    console.save_svg(DOCS / "status.svg", title="tmq-bridge status", code_format=form)


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
