"""Fixtures for the tests that do real work in a jail."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from pseudo_terminal import Terminal


@pytest.fixture
def terminal(jail):
    """A terminal of the caller's, with nothing running at it yet."""
    with Terminal(jail) as opened:
        yield opened


@pytest.fixture(scope="session")
def single_binaries(scratch):
    """A PATH with deno and uv, which are installed beside pytest, where every caller can go."""
    folder = scratch / "single-binaries"
    folder.mkdir()
    search = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    for name in ["deno", "uv"]:
        found = shutil.which(name, path=search)
        if not found:
            pytest.skip(f"needs {name}: run ./dev install test")
        shutil.copy(found, folder)
    return f"{folder}:/usr/bin:/bin"
