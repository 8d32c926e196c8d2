import errno
import os
import socket

import pytest

from bridge.config.services import HttpSettings
from bridge.errors import StopError
from bridge.telemetry.routes import Routes


def test_a_busy_port_names_the_port():
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(StopError, match=r"`http\.port`"):
        Routes(HttpSettings(host="127.0.0.1", port=other.getsockname()[1]), dict, list)


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EADDRNOTAVAIL, os.strerror(errno.EADDRNOTAVAIL)),
        socket.gaierror(socket.EAI_NONAME, "Name or service not known"),
    ],
)
def test_an_address_that_the_machine_lacks_names_the_host(monkeypatch, error):
    def refuse(_):
        raise error

    monkeypatch.setattr(Routes, "server_bind", refuse)
    with pytest.raises(StopError, match=r"`http\.host`"):
        Routes(HttpSettings(host="127.0.0.1", port=0), dict, list)
