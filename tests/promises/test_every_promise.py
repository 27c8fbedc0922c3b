"""SECURITY.md and the tests name the same promises."""

import re

from support import REPOSITORY


def test_every_promise_has_a_test():
    policy = (REPOSITORY / "SECURITY.md").read_text()
    section = re.search(r"^## Promises\n(.*?)(?=^## |\Z)", policy, re.M | re.S)[1]
    promised = set(re.findall(r"^(\d+)\. \*\*", section, re.M))

    # Reading the sources, not the collected tests, keeps this true when only a few are run.
    sources = "\n".join(path.read_text() for path in REPOSITORY.glob("tests/**/test_*.py"))
    tested = set(re.findall(r'^(?:@|pytestmark = \[?)promise\("P(\d+)"\)', sources, re.M))

    assert promised
    assert tested == promised
