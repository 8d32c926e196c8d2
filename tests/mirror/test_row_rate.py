import pytest

from bridge.mirror.row_rate import RowRate


def rates(rows_at, seconds):
    rate, total = RowRate(), 0
    return [rate.add(second, total := total + rows_at(second)) for second in range(seconds)]


@pytest.mark.parametrize("period_s", [1, 4, 15, 45, 300])
def test_batches_give_their_mean_at_every_moment(period_s):
    seen = rates(lambda second: 100 * period_s * (second % period_s == 0), 1000)

    assert set(seen[2 * period_s :]) == {100}


def test_a_batch_may_take_several_commits():
    seen = rates(lambda second: {5: 1000, 6: 200, 7: 300}.get(second % 15, 0), 200)

    assert set(seen[20:]) == {100}


@pytest.mark.parametrize(("period_s", "zero_at"), [(1, 100), (15, 121)])
def test_it_falls_to_zero_once_the_writer_has_stopped(period_s, zero_at):
    seen = rates(lambda second: 100 * period_s * (second % period_s == 0 and second <= 90), 200)

    assert seen[zero_at - 1] > 0 and set(seen[zero_at:]) == {0}


def test_a_steady_stream_replaces_the_batches_before_it():
    seen = rates(lambda second: 7 if second > 70 else 1500 * (second % 15 == 0), 100)

    assert seen[-1] == 7


def test_rows_from_before_the_first_look_count():
    assert RowRate().add(50, 30) == 30
