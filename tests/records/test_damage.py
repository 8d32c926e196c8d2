"""A damaged payload gives a clear error or well-formed records, never a crash."""

import pytest

from bridge.blocks.columns import DamagedError
from bridge.blocks.scan import scan_payload, scan_result
from tests.records.fuzz import STORED, fuzz_payloads, fuzz_stored
from tests.records.recordings import NAMES, Recording

# The replay delay, which the bridge does not read.
TRAILER_BYTES = 8


@pytest.mark.parametrize("name", NAMES)
def test_fuzzed_payloads(name):
    assert fuzz_payloads(name, 60 if name.startswith("shape") else 200).keys() == {"refused", "converted"}


@pytest.mark.parametrize("name", STORED)
def test_fuzzed_sql_blocks(name):
    assert fuzz_stored(name, 100).keys() == {"refused", "converted"}


@pytest.mark.parametrize("name", ["database", "json-tag", "types-stable"])
def test_every_cut_is_noticed(name):
    payload = Recording(name).messages[0].payload

    for size in range(len(payload) - TRAILER_BYTES):
        with pytest.raises(DamagedError, match="tmq-bridge resume"):
            scan_payload(payload[:size])


def test_blocks_of_one_result_must_agree():
    catalog = Recording("database").server.catalog()
    blocks = [catalog.blocks(f"SELECT TAGS {tag} FROM rec.m")[0].data for tag in ("g", "loc")]

    with pytest.raises(DamagedError, match="differ in columns"):
        scan_result(blocks, 0)
