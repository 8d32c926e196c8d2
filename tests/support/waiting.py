import time


def eventually(condition, timeout_s=60):
    """The first true result of `condition`. The time-out is a backstop, not a measurement."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        time.sleep(0.05)
    return result
