"""Lets one step of a loop wait for two connections at once."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

InParallel = Callable[[Callable[[], float], Callable[[], None]], float]


def in_parallel(there: Callable[[], float], here: Callable[[], None]) -> float:
    """Runs the first function on a new thread and the second on this one, and gives the first one's result.

    Both have ended when it returns, also when it raises the error of either.
    """
    result = Future[float]()

    def run() -> None:
        try:
            result.set_result(there())
        except Exception as error:
            result.set_exception(error)

    # An executor's thread would keep the process from ending while a server hangs.
    thread = threading.Thread(target=run, name=threading.current_thread().name, daemon=True)
    thread.start()
    try:
        here()
    finally:
        thread.join()
    return result.result()
