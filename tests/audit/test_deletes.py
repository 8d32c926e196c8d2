"""Which rows the journal's deletes concern."""

import random

import pytest

from bridge.repair.verdicts import _DeleteEpochs


@pytest.mark.parametrize("seed", range(20))
def test_each_timestamp_has_the_last_delete_that_covers_it(seed):
    chance, deletes, expected = random.Random(seed), _DeleteEpochs(), dict.fromkeys(range(-1, 31), 0)
    for epoch in range(1, 30):
        times = range(chance.randrange(30), chance.randrange(30))
        deletes.add(times, epoch)
        expected |= dict.fromkeys(times, epoch)

        assert {time: deletes.epoch_at(time) for time in expected} == expected
