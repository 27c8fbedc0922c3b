"""CPython's own tests of the operating system pass in the jail."""

import os
import pwd
from xml.etree import ElementTree

import pytest

from support import PYTHON
from support.harness import Caller, Jail

pytestmark = pytest.mark.slow

MODULES = ["test_posix", "test_shutil", "test_tempfile", "test_threading"]

#: Single tests that cannot pass, each with the limit of the jail that explains it.
EXCLUDED = {}

#: Each test of these passes, fails or is skipped just as it is outside.
COMPARED = [
    "test_os",
    "test_pty",
    "test_fcntl",
    "test_mmap",
    "test_pathlib",
    "test_httpservers",
    "test_resource",
    "test_zoneinfo",
]

#: Tests of those that may end differently, each with the limit of the jail that explains it.
DIFFERENT = {
    "test.test_os.ChownFileTests.test_chown_without_permission": (
        "Only the command's own ids exist inside, so chown to another gives EINVAL, not EPERM."
    ),
}


@pytest.mark.parametrize("module", MODULES)
def test_the_module_passes(jail, module):
    if jail.outside.python(f"import test.{module}").status != 0:
        pytest.skip("needs Python's test suite (libpython3.11-testsuite on Debian 12)")
    ignore = [f"--ignore={name}" for name in EXCLUDED]
    done = jail.run(PYTHON, "-m", "test", "-W", *ignore, module, profile="py.ini", patience=300)
    assert done.status == 0, done.stdout + done.stderr


def results_of(runner, workspace, module, **options):
    """Run a module, and return {test: "passed", "skipped", "failure" or "error"}."""
    record = workspace / f"{module}.xml"
    done = runner.run(PYTHON, "-m", "test", "--junit-xml", record, module, patience=300, **options)
    assert record.exists(), done.stdout + done.stderr
    results = {}
    for case in ElementTree.parse(record).iter("testcase"):
        marks = [part.tag for part in case if part.tag in {"skipped", "failure", "error"}]
        results[case.get("name")] = marks[0] if marks else "passed"
    return results


@pytest.fixture(scope="module", params=COMPARED)
def outside(request, programs, scratch):
    """A module and its results with no jail. Like a jailed one, the user is named and not root."""
    account = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
    folder = scratch / request.param
    folder.mkdir()
    host = Jail(programs, Caller("user", account.pw_uid, account.pw_gid), folder)
    if host.outside.python(f"import test.{request.param}").status != 0:
        pytest.skip("needs Python's test suite (libpython3.11-testsuite on Debian 12)")
    return request.param, results_of(host.outside, host.workspace, request.param)


def test_the_module_gives_the_same_results_as_outside(jail, outside):
    module, expected = outside
    assert "passed" in expected.values()
    results = results_of(jail, jail.workspace, module, profile="py.ini")
    differences = {
        name: (expected.get(name), results.get(name))
        for name in (expected.keys() | results.keys()) - DIFFERENT.keys()
        if expected.get(name) != results.get(name)
    }
    assert differences == {}
