import shutil

import pytest

from tests.deploy.chart import CHART, ROOT


@pytest.fixture(scope="session")
def parent(tmp_path_factory):
    """A chart that has ours as a dependency."""
    folder = shutil.copytree(ROOT / "tests/deploy/parent", tmp_path_factory.mktemp("charts") / "parent")
    shutil.copytree(CHART, folder / "charts" / CHART.name)
    return folder
