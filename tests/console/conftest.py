import pytest
from playwright.sync_api import expect

from tests.console.helpers import Sonographer, serving, small_exam

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def console():
    with serving(small_exam()) as running:
        yield running


@pytest.fixture
def user(browser):
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    sonographer = Sonographer(page)
    yield sonographer
    page.close()
    assert sonographer.faults == []
