from contextlib import closing

import pytest

pytest.register_assert_rewrite("tests.verify.mirror")

from tests.verify.mirror import Mirror  # noqa: E402


@pytest.fixture
def mirror(name, tmp_path, tdengine, kafka, redis):
    with closing(Mirror(name, tmp_path, tdengine, kafka, redis)) as mirror:
        yield mirror
