from tests.cli.site import await_state, nowhere


def test_a_pause_holds_through_a_restart_and_loses_nothing(site):
    site.write(5)
    bridge = site.run()
    site.mirrored()

    said = site("pause", "m").out
    assert f"ALTER DATABASE `{site.database}` WAL_RETENTION_PERIOD 86400" in said
    site.write(5)
    await_state(bridge, "paused")
    assert bridge.terminate() == 0
    bridge.restart()
    await_state(bridge, "paused")
    assert site.verdict().mirrored == 40

    site("resume", "m")
    assert site.mirrored().exact


def test_resume_retries_dead_letters_once_their_topic_is_put_right(site):
    site.kafka.create_topic(site.name, config={"max.message.bytes": "100"})
    site.write(2)
    bridge = site.run()
    await_state(bridge, "degraded")

    site.set_topic(site.name, "max.message.bytes", "100000")
    site("resume", "m")
    assert site.mirrored().exact
    await_state(bridge, "running")


def test_resume_retries_a_stop_that_was_put_right(site):
    site.configure({"on_bad_row": "stop"})
    site.kafka.create_topic(site.name, config={"max.message.bytes": "100"})
    site.write(2)
    bridge = site.run()
    await_state(bridge, "stopped")

    status = site("status", code=1).out
    assert "max.message.bytes" in status
    assert f"ALTER DATABASE `{site.database}`" in status

    site.set_topic(site.name, "max.message.bytes", "100000")
    site("resume", "m")
    assert site.mirrored().exact


def test_a_pause_before_the_first_start_fixes_where_it_begins(site):
    site.configure({"start": "latest"})
    site.write(3)
    assert "nothing to resume" in site("resume", "m").out
    site("pause", "m")
    site.write(1)
    site("resume", "m")

    site.run()
    site.mirrored(8)
    assert {record.value["ts"] % 1000 for record in site.reader.read(site.name)} == {3}


def test_nothing_is_changed_without_redis(site):
    site.configure(redis={"url": f"redis://{nowhere()}"})
    assert "Redis at redis://127.0.0.1" in site("pause", "m", code=1).err
    assert site.traces() == []


def test_an_unknown_mapping_is_bad_usage(site):
    assert "The configuration has: m." in site("pause", "[red]n", code=2).err
