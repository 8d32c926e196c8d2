"""Leaves out the tests that need a real TDengine when there is none, and counts what a run did not cover.

Mark such a test, or one of its parameters, with `pytest.mark.real_tdengine`. It is deselected and not
skipped, so that a skip stays a sign that something is wrong.
"""

import pytest

from tests.support.tdengine import REAL_URL

_COUNTS = pytest.StashKey[dict]()


def pytest_configure(config):
    config.addinivalue_line("markers", "real_tdengine: left out unless TDENGINE_URL names a real server")


# Last, so that tests which `-k` or `-m` has deselected are not counted.
@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    real_only, others = [], []
    for item in items:
        (real_only if item.get_closest_marker("real_tdengine") else others).append(item)
    either = sum("tdengine" in getattr(item, "fixturenames", ()) for item in others)
    config.stash[_COUNTS] = {"real_only": len(real_only), "either": either}
    if hasattr(config, "workeroutput"):
        config.workeroutput["left_out"] = config.stash[_COUNTS]
    if real_only and not REAL_URL:
        config.hook.pytest_deselected(items=real_only)
        items[:] = others


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    """Under xdist only the workers collect. Each collects every test, so any one's counts are the run's."""
    if counts := getattr(node, "workeroutput", {}).get("left_out"):
        node.config.stash[_COUNTS] = counts


def pytest_terminal_summary(terminalreporter, config):
    counts = config.stash.get(_COUNTS, {})
    if not any(counts.values()):
        return
    say = terminalreporter.write_line
    if not REAL_URL:
        say(f"Left out for want of a real TDengine: {counts['real_only']}. Set TDENGINE_URL to run them.")
        say(f"Run on the simulator in place of a real TDengine: {counts['either']}.")
    if not (REAL_URL or "").startswith("taos://"):
        say(
            f"Not run through TDengine's native client: {sum(counts.values())}. "
            "They use it if TDENGINE_URL starts with taos://."
        )
