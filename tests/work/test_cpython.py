"""CPython's own tests of the operating system pass in the jail."""

import pytest

from support import PYTHON

pytestmark = pytest.mark.slow

MODULES = ["test_posix", "test_shutil", "test_tempfile", "test_threading"]

#: Single tests that cannot pass, each with the limit of the jail that explains it.
EXCLUDED = {}


@pytest.mark.parametrize("module", MODULES)
def test_the_module_passes(jail, module):
    if jail.outside.python(f"import test.{module}").status != 0:
        pytest.skip("needs Python's test suite (libpython3.11-testsuite on Debian 12)")
    ignore = [f"--ignore={name}" for name in EXCLUDED]
    done = jail.run(PYTHON, "-m", "test", "-W", *ignore, module, profile="py.ini", patience=300)
    assert done.status == 0, done.stdout + done.stderr
