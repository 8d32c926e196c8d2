"""A tab in Chromium."""

import pytest
from playwright.sync_api import expect

from testbed.browser import chromium

_PATIENCE_MS = 60_000


# Playwright keeps an event loop running in the test's thread, so it must not outlast the tests that use it.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=_PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        yield page
    assert errors == []
