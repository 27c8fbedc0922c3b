"""The scenarios for jails that are built before the call, and for their peers."""

import contextlib
import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jail
from jail import Sandbox

from . import launchers, process
from .callers import Site
from .measure import Contenders

COLD = "cold `python3 -c`"

#: Code, and the value of its last line.
TRIVIAL = ("1+1", 2)
HEAVY = (
    """\
def count_primes(limit):
    count = 0
    for n in range(2, limit):
        divisor = 2
        while divisor * divisor <= n and n % divisor:
            divisor += 1
        if divisor * divisor > n:
            count += 1
    return count
count_primes(50000)""",
    5133,
)


def _installed(name: str) -> Any:
    with contextlib.suppress(ImportError):
        return importlib.import_module(name)
    return None


# Now, since the checkout may lie in a home that the caller cannot enter.
MONTY = _installed("pydantic_monty")
RESTRICTED = _installed("RestrictedPython")
MONTY_WORKER = Path(sys.executable).with_name("monty")
MONTY_PROGRAM = MONTY_WORKER.read_bytes() if MONTY_WORKER.exists() else b""


@contextlib.contextmanager
def commands(site: Site) -> Iterator[Contenders]:
    """Run a shell command, as an agent's tool does."""
    os.environ["JAIL_BINARY"] = str(site.jail)
    argv = launchers.bare(["bash", "-c", "true"])
    keywords: Any = {"stdin": subprocess.DEVNULL, "capture_output": True, "check": True}
    with jail.Pool() as pool, Sandbox() as sandbox:
        yield {
            "no jail": partial(subprocess.run, argv, **keywords),
            "`Sandbox.commands.run`": partial(sandbox.commands.run, "true"),
            "`Pool.run`": partial(pool.run, argv, **keywords),
            "`jail.run`": partial(jail.run, argv, **keywords),
        }


@contextlib.contextmanager
def code(snippet: tuple[str, int], site: Site) -> Iterator[Contenders]:
    """Get the value of some Python code."""
    if not (MONTY and MONTY_PROGRAM and RESTRICTED):
        raise process.CommandError("pydantic-monty or RestrictedPython is missing; use ./dev bench")
    os.environ["JAIL_BINARY"] = str(site.jail)
    worker = site.jail.with_name("monty")
    worker.write_bytes(MONTY_PROGRAM)
    worker.chmod(0o755)
    source, value = snippet
    with MONTY.Monty(binary_path=worker) as monty, Sandbox() as sandbox:
        yield {
            COLD: partial(process.clocked, launchers.bare(["python3", "-c", source])),
            "`run_code`": _expecting(str(value), lambda: sandbox.run_code(source).text),
            "`evaluate`": _expecting(value, lambda: jail.evaluate(source).value),
            "pydantic-monty": _expecting(value, partial(_in_monty, monty, source)),
            "RestrictedPython": _expecting(value, partial(_restricted, source)),
        }


def _expecting(expected: object, contender: Callable[[], object]) -> Callable[[], None]:
    def checked() -> None:
        if (value := contender()) != expected:
            raise process.CommandError(f"the code gave {value!r}, not {expected!r}")

    return checked


def _in_monty(monty: Any, source: str) -> object:
    with monty.checkout() as session:
        return session.feed_run(source)


def _restricted(source: str) -> object:
    statements, _, last = source.rpartition("\n")
    # The cheapest guards that let the code run. Its only in-place operator is +=.
    names = {**RESTRICTED.safe_globals, "_getiter_": iter, "_inplacevar_": lambda _, a, b: a + b}
    exec(RESTRICTED.compile_restricted(f"{statements}\nvalue = {last}"), names)
    return names["value"]
