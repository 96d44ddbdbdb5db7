from contextlib import ExitStack

import pytest

from tests.link.sites import Sites


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def invitation(tmp_path):
    return tmp_path / "invite.dare-link"


@pytest.fixture
def sites(stack, invitation):
    """Makes two ends in this process, with a relay between them."""
    return lambda *arguments, **options: Sites(stack, invitation, *arguments, **options)
