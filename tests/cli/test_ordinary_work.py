"""Everyday programs find what they need in the default jail."""

import pytest

from support import PYTHON

PYTHON_CASES = {
    "process pool": "import multiprocessing as m; assert m.Pool(2).map(abs, [-3, -4]) == [3, 4]",
    "pseudo-terminal": "import os; assert os.ttyname(os.openpty()[1]).startswith('/dev/pts/')",
    "certificates": "import ssl; assert ssl.create_default_context().get_ca_certs()",
    "own account": "import os, pwd; assert pwd.getpwuid(os.getuid()).pw_dir == '/home/jail'",
    "own host name": "import socket; socket.gethostbyname(socket.gethostname())",
    "services": "import socket; assert socket.getservbyname('https') == 443",
    "event loop": "import asyncio; asyncio.run(asyncio.sleep(0))",
}

SHELL_CASES = {
    "cache in the home": "mkdir -p ~/.cache/tool && echo >~/.cache/tool/file",
    "alternatives": "awk 'BEGIN { exit }'",
    "devices": "for d in zero random urandom; do head -c 1 /dev/$d >/dev/null || exit; done",
    "process substitution": "bash -c 'cat <(true)'",
    "rename across folders": "mkdir a b && touch a/f && ln a/f b/g && mv a b/",
    "compiler": "echo 'int main(void) { return 0; }' >a.c && cc a.c && ./a.out",
}


@pytest.mark.parametrize("case", PYTHON_CASES)
def test_python(jail, case):
    assert jail.python(PYTHON_CASES[case]).output == ""


@pytest.mark.parametrize("case", SHELL_CASES)
def test_shell(jail, case):
    assert jail.sh(SHELL_CASES[case]).output == ""


def test_git_commits_under_the_callers_name_and_learns_nothing_else(jail):
    config = "[user]\nname = Ada\nemail = ada@example.org\n[alias]\nsecret = status\n"
    jail.write(jail.home / ".gitconfig", config)
    assert jail.outside.run("git", "init", "-q").status == 0
    script = "touch f && git add f && git commit -qm first && git log --format='%an <%ae>'"
    assert jail.sh(script).output == "Ada <ada@example.org>"
    assert "secret" not in jail.run("git", "config", "--list").output


def test_a_virtualenv_made_inside_works_outside(jail):
    assert jail.run(PYTHON, "-m", "venv", "--without-pip", "v", profile="py").output == ""
    prefix = jail.outside.sh(". v/bin/activate; python -c 'import sys; print(sys.prefix)'").output
    assert prefix == str(jail.workspace / "v")


def test_the_python_profile_has_room_to_unpack_a_large_wheel(jail):
    assert jail.run("fallocate", "-l", "256M", "/tmp/wheel", profile="py.ini").output == ""
