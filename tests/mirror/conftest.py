from contextlib import ExitStack

import pytest

from tests.mirror.sim.world import World


@pytest.fixture
def make_world():
    """Its judge fails the test at any lost, repeated or misplaced row, and at any stop not declared fair."""
    with ExitStack() as stack:
        yield lambda **setting: stack.enter_context(World(**setting))


@pytest.fixture
def world(make_world):
    return make_world()
