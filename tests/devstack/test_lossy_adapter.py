from contextlib import closing

import pytest

from bridge.blocks.scan import scan_payload
from bridge.config.tdengine import TDengineSettings
from bridge.tdengine.connect import open_source
from testbed.lossy_adapter import LossyAdapter
from tests.source.reading import meters, next_message


def tables_read(url, topic, group, done):
    tables = []
    with closing(open_source(TDengineSettings(url=url), topic, group)) as source:
        while not done(tables):
            tables += [name.decode() for name in scan_payload(next_message(source).payload).tables()]
    return sorted(tables)


def test_the_seed_chooses_the_blocks_and_the_others_stay_readable(tdengine):
    if not tdengine.url.startswith("ws://"):
        pytest.skip("Only taosAdapter's replies can be stripped.")
    _, topic = meters(tdengine)
    names = sorted(f"t{n}" for n in range(40))
    values = "(ts, v) VALUES (1700000000000, 1) (1700000000001, 2)"
    tdengine.execute("INSERT INTO " + " ".join(f"{name} USING m TAGS (1) {values}" for name in names))

    kept = []
    for group, (share, seed) in enumerate([(0.5, 1), (0.5, 1), (0.5, 2), (1, 1)]):
        with LossyAdapter(tdengine.url, share, seed) as proxy:
            kept.append(
                tables_read(proxy.url, topic, f"g{group}", lambda t: len(t) + len(proxy.stripped) >= 40)
            )
        assert sorted([*kept[-1], *proxy.stripped]) == names
        assert set(proxy.stripped.values()) <= {2}

    assert kept[0] == kept[1] != kept[2] and 0 < len(kept[0]) < 40
    assert kept[3] == []
