"""The simulator's payloads against those recorded from a real server."""

import json
import re
from base64 import b64decode
from pathlib import Path

import pytest

from bridge.devstack.simulator import Model

RECORDINGS = sorted((Path(__file__).parents[1] / "recordings").glob("*.json"))
WITH_CREATED_TABLES = 4


def with_raw_bytes(sql):
    return re.sub(r"\\x(..)", lambda found: chr(0xDC00 + int(found[1], 16)), sql)


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_a_replay_gives_the_recorded_messages(path):
    recording = json.loads(path.read_text())
    model = Model(vary=False)
    for sql in recording["sql"]:
        model.execute(with_raw_bytes(sql) if path.stem == "varchar-not-utf8" else sql)
    source = model.subscribe("t", "g")

    messages = list(iter(lambda: source.poll(0), None))

    assert [message.end for message in messages] == [m["position_after"] for m in recording["messages"]]
    for message, recorded in zip(messages, recording["messages"], strict=True):
        assert json.loads(message.meta or "null") == recorded.get("json_meta")
        payload = b64decode(recorded["payload_base64"]) if "blocks" in recorded else b""
        if recorded["raw_type"] == WITH_CREATED_TABLES:
            assert without_identity(message.payload) == without_identity(payload)
        else:
            assert message.payload == payload


def without_identity(payload):
    """Blanks what differs between runs in the record of `d1` under `m`: two uids and a time."""
    payload, count = re.subn(rb"(?s)(\x00\x03d1\x00).{16}(.{9}\x02m\x00.).{8}", rb"\1\2", payload)
    assert count == 1
    return payload
