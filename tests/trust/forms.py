"""Each test here has a short form, for the ordinary suite, and a full one, for `./dev trust`."""

import os

FULL = os.environ.get("JAIL_TEST_FULL") == "1"


def pick(short, full):
    """Return the value for the form that is running."""
    return full if FULL else short
