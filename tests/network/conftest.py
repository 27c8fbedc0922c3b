"""Fixtures for the tests that give a jail a network."""

import pytest

from support.internet import Internet, prepare


@pytest.fixture(scope="session")
def internet_files(scratch):
    return prepare(scratch / "internet")


@pytest.fixture
def internet(jail, internet_files):
    """Moves all that `jail` starts into a network of the test's own, with servers in it."""
    return Internet(jail, internet_files)
