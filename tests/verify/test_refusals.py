"""Bad input, and services that fail."""

import ssl
from itertools import islice

import pytest

from bridge.devstack.bridge_process import command, write_config
from bridge.devstack.process import free_port
from bridge.devstack.simulator import Simulator
from bridge.devstack.simulator.sql.statement import Result
from bridge.devstack.simulator.sql_endpoint import SqlEndpoint
from tests.source.reading import meters, write
from tests.verify.mirror import T0


@pytest.fixture
def verify(tmp_path, name, kafka, redis):
    def verify(tdengine, topic, *options, mapping="m"):
        config = {
            "name": name,
            "tdengine": tdengine,
            "kafka": {"bootstrap_servers": kafka.bootstrap_servers},
            "redis": {"url": redis.url},
            "mappings": [{"name": "m", "tmq_topic": topic}],
        }
        done = command(write_config(tmp_path / "bridge.yaml", config), "verify", mapping, *options)
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout + done.stderr

    return verify


@pytest.mark.parametrize(
    ("mapping", "options", "code", "text"),
    [
        ("other", [], 2, "no mapping named 'other'"),
        ("m", ["--from", "yesterday"], 2, "is not a time"),
        ("m", ["--from", "2026-01-02", "--to", "2026-01-01"], 2, "--from must be before --to"),
        ("m", [], 1, "Check `tdengine.url`"),
    ],
)
def test_bad_usage_is_told_before_a_server_that_is_down(verify, mapping, options, code, text):
    outcome = verify({"url": f"ws://127.0.0.1:{free_port()}"}, "t", *options, mapping=mapping)

    assert outcome[0] == code and text in outcome[1]


def test_a_wrong_password_a_missing_topic_and_a_topic_that_names_no_row(verify, tdengine):
    _, topic = meters(tdengine, "SELECT ts, v FROM m")

    for settings, asked, text in [
        ({"password": "Wrong-secret1"}, topic, "Correct `tdengine.user`"),
        ({}, "it's missing", "does not exist"),
        ({}, topic, "it does not select `tbname`"),
    ]:
        code, output = verify({"url": tdengine.url} | settings, asked)
        assert code == 1 and text in output and "Wrong-secret1" not in output


def test_a_query_that_fails_midway_is_not_taken_for_a_finished_one(verify, simulator, monkeypatch):
    _, topic = meters(simulator)
    write(simulator, range(300))
    answer = SqlEndpoint.answer

    def die_after_a_block_of_rows(self, frame):
        reply = answer(self, frame)
        if isinstance(reply, bytes) and T0.to_bytes(8, "little") in reply:
            simulator.sim.down()
        return reply

    monkeypatch.setattr(SqlEndpoint, "answer", die_after_a_block_of_rows)

    code, output = verify({"url": simulator.url}, topic)

    assert code == 1 and "Unable to establish connection" in output


def test_a_result_that_ends_early_without_an_error_is_refused(verify, simulator, monkeypatch):
    _, topic = meters(simulator)
    write(simulator, range(300))
    blocks = Result.blocks
    monkeypatch.setattr(Result, "blocks", lambda result: islice(blocks(result), 1))

    code, output = verify({"url": simulator.url}, topic)

    assert code == 1 and "gave 100 of the 300 rows" in output


def test_tls_and_a_token_are_used(verify, certificates):
    context = certificates.server_context()
    context.verify_mode = ssl.CERT_NONE
    with Simulator(tls=context, token="a&b c") as server:
        server.model.execute("CREATE DATABASE d")
        server.model.execute("CREATE TOPIC t AS DATABASE d")
        trusted = {"url": server.url, "tls": {"ca_file": certificates.ca}}

        assert verify(trusted | {"token": "a&b c"}, "t")[0] == 0
        for wrong, text in [
            (trusted | {"token": "Wrong token"}, "Correct `tdengine.token`"),
            ({"url": server.url, "token": "a&b c"}, "Set `tdengine.tls.ca_file`"),
        ]:
            code, output = verify(wrong, "t")
            assert code == 1 and text in output and "Wrong" not in output


def test_a_client_certificate_is_presented(verify, certificates):
    identity = {"cert_file": certificates.client.certificate, "key_file": certificates.client.key}
    with Simulator(tls=certificates.server_context(), token="a&b c") as server:
        for sql in (
            "CREATE DATABASE d",
            "CREATE TOPIC t AS DATABASE d",
            "CREATE TABLE d.p (ts TIMESTAMP, v INT)",
        ):
            server.model.execute(sql)
        server.model.execute(f"INSERT INTO d.p VALUES ({T0}, 1)")
        settings = {"url": server.url, "token": "a&b c", "tls": {"ca_file": certificates.ca} | identity}

        assert "1 rows in TDengine" in verify(settings, "t", "--wait", "0")[1]
        for wrong, text in [
            ({"token": "Wrong token"}, "Correct `tdengine.token`"),
            ({"tls": identity}, "Set `tdengine.tls.ca_file`"),
        ]:
            code, output = verify(settings | wrong, "t")
            assert code == 1 and text in output and "Wrong" not in output


def test_a_password_needs_no_escapes(verify):
    with Simulator(user="reader", password="a@b/c#%41 :?+é") as server:
        server.model.execute("CREATE DATABASE d")
        server.model.execute("CREATE TOPIC t AS DATABASE d")

        assert verify({"url": server.url, "user": "reader", "password": server.account.password}, "t")[0] == 0
