import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bridge.devstack.process import Process, ServiceError, is_listening, run
from bridge.devstack.redis import Redis
from tests.support.waiting import eventually

PARENT = """
import signal, time
from bridge.devstack.redis import Redis

signal.signal(signal.SIGINT, signal.default_int_handler)
with Redis() as redis:
    print(redis.port, flush=True)
    time.sleep(600)
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_service_ends_with_its_parent(number, tmp_path, pytestconfig):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT],
        stdout=subprocess.PIPE,
        cwd=pytestconfig.rootpath,
        env={**os.environ, "TMPDIR": str(tmp_path)},
    ) as parent:
        port = int(parent.stdout.readline())
        was_listening = is_listening(port)
        parent.send_signal(number)

    assert was_listening
    assert eventually(lambda: not is_listening(port))


def test_a_process_outlives_the_thread_that_started_it(tmp_path):
    command = ["sh", "-c", "until [ -e go ]; do sleep 0.05; done; exit 7"]
    with ThreadPoolExecutor() as pool:
        started = pool.submit(Process, command, tmp_path / "log")
    with started.result() as process:
        (tmp_path / "go").touch()
        assert process.wait() == 7


def test_a_failure_quotes_the_log(tmp_path):
    with pytest.raises(ServiceError, match=r"(?s)exited with 3.*no room"):
        run(["sh", "-c", "echo no room; exit 3"], tmp_path / "log")


def test_a_missing_program_names_the_remedy(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ServiceError, match="apt-get install redis-server"), Redis():
        pass
