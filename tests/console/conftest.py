import pytest
from playwright.sync_api import expect

from dare.simulation import Transducer, simulate
from tests.console.helpers import Sonographer, serving, small_exam

expect.set_options(timeout=120_000)


@pytest.fixture(autouse=True)
def kept_state_stays_out_of_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture(scope="module")
def shared_console():
    with serving(small_exam()) as running:
        yield running


@pytest.fixture
def console(shared_console):
    """A console on the small exam, which remembers nothing of earlier tests' pages."""
    shared_console.hub.keepsake.text = ""
    return shared_console


@pytest.fixture(scope="module")
def simulation():
    return simulate(frames=30, truth_frames=1, transducer=Transducer(pixel_mm=0.3, frequency_mhz=3))


@pytest.fixture
def new_user(browser):
    """Opens one more window, by default a laptop's."""
    users = []

    def open_window(width=1366, height=768, **options):
        users.append(Sonographer(browser.new_page(viewport={"width": width, "height": height}, **options)))
        return users[-1]

    yield open_window
    for user in users:
        user.page.close()
    assert [fault for user in users for fault in user.faults] == []


@pytest.fixture
def user(new_user):
    return new_user()
