import threading
import time
import weakref

from bridge.mirror.errors import RetryError
from bridge.mirror.loop import Trouble


def test_a_noted_error_does_not_keep_the_failed_client_alive():
    trouble, clients = Trouble("m", time), []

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
        trouble.note(error)

    assert str(trouble.error) == "down"
    assert clients[0]() is None
