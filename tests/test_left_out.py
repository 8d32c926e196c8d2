"""The count of tests that a run leaves out, from runs of pytest on a small file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SAMPLE = """
import pytest

@pytest.fixture
def tdengine(): ...

@pytest.mark.real_tdengine
def test_real(): ...

@pytest.mark.parametrize("kind", ["model", pytest.param("real", marks=pytest.mark.real_tdengine)])
def test_both(kind): ...

def test_either(tdengine): ...

@pytest.mark.real_tdengine
def test_unwanted(): ...
"""


@pytest.fixture
def run(tmp_path):
    def run(url, *options):
        (tmp_path / "test_sample.py").write_text(SAMPLE)
        command = [sys.executable, "-m", "pytest", "-p", "tests.support.left_out", "-k", "not unwanted"]
        # No test of the sample connects to the URL.
        env = os.environ | {"TDENGINE_URL": url, "PYTHONPATH": str(Path(__file__).parents[1])}
        return subprocess.check_output([*command, *options], cwd=tmp_path, env=env, text=True)

    return run


@pytest.mark.parametrize("workers", ["0", "2"])
def test_without_a_server_the_tests_are_counted_and_not_skipped(run, workers):
    output = run("", "-n", workers)

    assert "Left out for want of a real TDengine: 2." in output
    assert "in place of a real TDengine: 1." in output
    assert "native client: 3." in output
    assert "2 passed" in output and "skipped" not in output


@pytest.mark.parametrize(("scheme", "lacks_native"), [("ws", True), ("taos", False)])
def test_with_a_server_they_run(run, scheme, lacks_native):
    output = run(f"{scheme}://127.0.0.1:1")

    assert "4 passed" in output and "Left out" not in output
    assert ("native client: 3." in output) == lacks_native
