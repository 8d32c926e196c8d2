import pytest

from tests.audit.conftest import model  # noqa: F401
from tests.changelog.plant import InlineChangelog, Plant
from tests.e2e.conftest import simulated_site, site  # noqa: F401


@pytest.fixture
def inline(model):  # noqa: F811
    return InlineChangelog(model)


@pytest.fixture
def plant(site):  # noqa: F811
    return Plant(site)
