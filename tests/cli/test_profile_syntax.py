"""A profile as people really save it gives the same policy as a clean one."""

import codecs
import re

import pytest

from support import GIB, MIB

CLEAN = """\
[filesystem]
hide = my café/clé.txt, .env
tmp_size = 50M

[process]
hostname = box
die_with_caller = no

[env]
allow = ONE, TWO, THREE

[limits]
memory = 1G
strict = no
"""


def each_line(pattern, replacement):
    return re.sub(pattern, replacement, CLEAN, flags=re.M)


def with_list(text):
    return CLEAN.replace("allow = ONE, TWO, THREE", text)


SPELLINGS = {
    "UTF-8 BOM": codecs.BOM_UTF8 + CLEAN.encode(),
    "UTF-16 LE": codecs.BOM_UTF16_LE + CLEAN.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16 BE": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no final newline": CLEAN.removesuffix("\nstrict = no\n"),
    "upper case": each_line(r"^\[?\w+", lambda name: name[0].upper()),
    "title case": each_line(r"^\[?\w+", lambda name: name[0].title()),
    "hyphens": CLEAN.replace("_", "-"),
    "colons": CLEAN.replace(" = ", ": "),
    "no spaces": CLEAN.replace(" = ", "=").replace(", ", ","),
    "tabs": CLEAN.replace(" = ", "\t=\t"),
    "trailing spaces": CLEAN.replace("\n", " \t\n"),
    "indented keys": each_line(r"^(?=\w)", "    "),
    "everything indented": each_line(r"^", "\t"),
    "comment lines": each_line(r"^\[", "# one = 1\n  ; [two]\n["),
    "# after a value": each_line(r"(?<=.)$", "  # it's a note, really"),
    "; after a value": each_line(r"(?<=.)$", " ; a note"),
    "double quotes": each_line(r"= (\w+)$", r'= "\1"'),
    "single quotes": each_line(r"= (\w+)$", r"= '\1'"),
    "quoted items": CLEAN.replace("my café/clé.txt, .env", '"my café/clé.txt", ".env"'),
    "repeated key": with_list("allow = ONE\nallow = TWO, THREE"),
    "repeated section": with_list("allow = ONE\n[limits]\n[env]\nallow = TWO, THREE"),
    "list over lines": with_list("allow = ONE,\n    TWO,\n    THREE"),
    "list over lines, no commas": with_list("allow = ONE\n    TWO  # a note\n    THREE"),
    "list below its key": with_list("allow =\n    ONE\n    TWO\n    THREE"),
    "trailing comma": with_list("allow = ONE, TWO, THREE,"),
    "long comment": f"# {'x' * 5000} = 1\n{CLEAN}",
    "long line": with_list(f"allow = ONE,{' ' * 5000}TWO, THREE"),
}


def load(jail, text):
    return jail.policy(profile=jail.write("own.ini", text))


def test_the_clean_profile_says_what_it_means(jail):
    policy = load(jail, CLEAN)
    assert policy["filesystem"]["hide"] == ["my café/clé.txt", ".env"]
    assert policy["filesystem"]["tmp_size"] == 50 * MIB
    assert policy["process"]["hostname"] == "box"
    assert policy["process"]["die_with_caller"] is False
    assert policy["env"]["allow"][-3:] == ["ONE", "TWO", "THREE"]
    assert policy["limits"]["memory"] == GIB


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_gives_the_same_policy(jail, spelling):
    assert load(jail, SPELLINGS[spelling]) == load(jail, CLEAN)


@pytest.mark.parametrize(
    ("words", "value"), [("yes true on YES True On", True), ("no false off NO False", False)]
)
def test_switches(jail, words, value):
    for word in words.split():
        policy = load(jail, f"[process]\ndie_with_caller = {word}")
        assert policy["process"]["die_with_caller"] is value


@pytest.mark.parametrize(
    ("key", "value", "spellings"),
    [
        ("memory", 512 * MIB, ["512M", "512m", "512MB", "512 MiB", "0.5G", "524288K"]),
        ("memory", 3 * GIB // 2, ["1.5G", str(3 * GIB // 2)]),
        ("timeout", 30, ["30", "30s", "0.5m", "30000ms"]),
        ("timeout", 0.5, ["500ms", "0.5"]),
        ("cpu_time", 3600, ["1h", "60m"]),
        *((key, None, ["none"]) for key in ("memory", "cpus", "pids", "timeout", "cpu_time")),
    ],
)
def test_sizes_and_times(jail, key, value, spellings):
    for spelling in spellings:
        assert load(jail, f"[limits]\n{key} = {spelling}")["limits"][key] == value


@pytest.mark.parametrize("name", ["a, b", "a #b", "a ;b", " a "])
def test_quotes_keep_what_would_be_syntax(jail, name):
    assert load(jail, f'[filesystem]\nhide = "{name}", c')["filesystem"]["hide"] == [name, "c"]


def test_commas_in_a_variable_are_text(jail):
    profile = jail.write("own.ini", "[env]\nset = A=1,B=2\nset = URL=http://x/#top\n")
    assert jail.run("printenv", "A", "URL", profile=profile).output == "1,B=2\nhttp://x/#top"


def test_a_long_value_is_not_cut(jail):
    profile = jail.write("own.ini", f"[env]\nset = LONG={'x' * 20_000}\n")
    assert jail.run("printenv", "LONG", profile=profile).output == "x" * 20_000


def test_a_path_with_spaces_and_accents_is_granted(jail):
    file = jail.write(jail.elsewhere / "mes données 🙂/été.txt", "found")
    profile = jail.write("own.ini", f"[filesystem]\nread = {file.parent}\n".encode("utf-16"))
    assert jail.run("cat", file, profile=profile).output == "found"


def test_an_empty_profile_changes_nothing(jail):
    assert load(jail, "") == jail.policy()
