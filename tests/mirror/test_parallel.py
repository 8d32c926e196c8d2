"""Two functions that run at once."""

import threading

import pytest

from bridge.mirror.parallel import in_parallel


def fail():
    raise OSError("broken")


def test_each_function_can_wait_for_the_other():
    meeting = threading.Barrier(2, timeout=30)

    def there():
        meeting.wait()
        return 0.5

    assert in_parallel(there, meeting.wait) == 0.5


def test_the_other_threads_error_is_raised_here():
    with pytest.raises(OSError, match="broken"):
        in_parallel(fail, lambda: None)


def test_an_error_here_waits_for_the_other_thread():
    ended = threading.Event()

    def there():
        ended.wait(0.05)
        ended.set()

    with pytest.raises(OSError, match="broken"):
        in_parallel(there, fail)

    assert ended.is_set()
