"""One tab stays open through the outages of a site. `python -m chaos outages` times them on real servers."""

import signal

from playwright.sync_api import expect

from bridge.devstack.bridge_process import command
from tests.support.waiting import eventually


def show(page, bridge):
    eventually(bridge.status)
    page.goto(f"http://127.0.0.1:{bridge.port}/")


def running_vgroups(bridge):
    lines = (
        line for line in bridge.get("/metrics")[1].splitlines() if line.startswith("tmq_bridge_worker_state")
    )
    return sum(float(line.split()[-1]) for line in lines if 'state="running"' in line)


def test_a_killed_broker_and_a_killed_taosd_behind_a_live_adapter(simulated_site, kafka, page):
    site, feed = simulated_site, simulated_site.feed()
    bridge = site.start()
    show(page, bridge)
    feed.flows()
    expect(page).to_have_title(f"running: {site.name}")
    assert running_vgroups(bridge) == 1

    kafka.kill()
    try:
        site.tdengine.sim.down()
        expect(page.locator("#kafka-1")).to_contain_text("Start Kafka")
        expect(page.locator("#tdengine-1")).to_contain_text(
            "Unread rows are safe in TDengine's WAL for 59 min"
        )
        expect(page.locator("figure").nth(1).locator("strong")).to_have_text("unknown")
        assert page.title() == f"degraded: {site.name}"
        assert page.locator(".vgroup").count() == 1
        assert (bridge.get("/readyz"), running_vgroups(bridge)) == ((200, "degraded\n"), 0)
        assert "tmq_bridge_lag{" not in bridge.get("/metrics")[1]
        said = command(site.path, "status")
        assert (said.returncode, said.stdout.count("Start Kafka"), said.stdout.count("for 59 min more")) == (
            1,
            1,
            2,
        )
    finally:
        kafka.start()
    site.tdengine.sim.up()
    feed.flows()
    expect(page).to_have_title(f"running: {site.name}")


def test_a_page_tells_when_the_other_replica_is_cut_off_frozen_or_stopped(site, kafka, kafka_proxy, page):
    feed = site.feed(vgroups=2, tables=32, charset="ascii", on_bad_row="stop")
    # The frozen replica must keep its vgroup until the page has shown that nobody reports it.
    site.config["tdengine"]["session_timeout_s"] = 60
    near = site.start()
    far = site.start(env={"TMQ_BRIDGE_KAFKA__BOOTSTRAP_SERVERS": kafka.proxied_bootstrap_servers})
    show(page, near)
    eventually(lambda: len(near.owned()) == len(far.owned()) == 1 and near.owned() != far.owned())
    (vgroup,), owner = far.owned(), far.status()["owner"]
    expect(page.locator(".vgroup.running", has_text=owner)).to_have_count(1)
    # The bridge cannot tell the age of entries from before its start, so it must have passed them.
    feed.write()
    feed.is_mirrored()

    kafka_proxy.go_silent()
    feed.write()
    expect(page.locator("#kafka-1")).to_contain_text(f"on {owner}: Unread rows are safe")
    assert page.title() == f"degraded: {site.name}"
    assert (near.get("/readyz"), running_vgroups(near)) == ((200, "running\n"), 1)
    kafka_proxy.heal()
    expect(page).to_have_title(f"running: {site.name}")

    far.signal(signal.SIGSTOP)
    expect(page.locator("#unowned-1")).to_contain_text(f"m, vgroup {vgroup}:")
    assert page.title() == f"unowned: {site.name}"
    far.signal(signal.SIGCONT)
    feed.is_mirrored()

    database = feed.meters.database
    number = next(n for n in range(32) if site.tdengine.vgroups(database)[feed.meters.name(n)] == vgroup)
    site.tdengine.execute(f"ALTER TABLE {database}.{feed.meters.name(number)} SET TAG location = 'é'")
    feed.write(tables=[number])
    expect(page.locator("#stop-1")).to_contain_text("charset")
    expect(page.locator(".vgroup.stopped .owner")).to_have_text(owner)
    assert (page.title(), near.get("/readyz")[0]) == (f"stopped: {site.name}", 200)
