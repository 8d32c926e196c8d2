import threading
import time
import weakref

from bridge.errors import RetryError
from bridge.mirror.loop import Backoff


def test_a_noted_error_does_not_keep_the_failed_client_alive():
    backoff, clients = Backoff("m", time), []

    def call():
        client = threading.Event()
        clients.append(weakref.ref(client))
        try:
            raise OSError
        except OSError:
            raise RetryError("down") from None

    try:
        call()
    except RetryError as error:
        backoff.note(error)

    assert str(backoff.error) == "down"
    assert clients[0]() is None
