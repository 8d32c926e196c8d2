import pytest

from tests.audit.inline import Inline
from tests.audit.plant import Plant
from tests.e2e.conftest import simulated_site, site  # noqa: F401
from tests.support.tdengine import open_tdengine


@pytest.fixture
def model(request):
    with open_tdengine("model", request) as server:
        yield server


@pytest.fixture
def inline(model):
    return Inline(model)


@pytest.fixture
def plant(site):  # noqa: F811
    return Plant(site)


@pytest.fixture
def lossy_plant(simulated_site):  # noqa: F811
    """Its server can be told which rows to keep from TMQ."""
    return Plant(simulated_site)
