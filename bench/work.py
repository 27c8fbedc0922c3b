"""Real jobs on one core, with and without a jail, and controls that tell the causes of a gap."""

import os
import random
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path

from . import launchers, process
from .callers import Site
from .measure import Absent, Contenders

Job = Callable[[Path], list[str]]
"""Fills a workspace, and returns a command that prints the same result every time."""

NO_LIMITS = ["--memory=none", "--cpus=none", "--pids-limit=none"]

MAKEFILE = """\
export TMPDIR = .
CFLAGS = -O2 -pipe
program: $(patsubst %.c,%.o,$(wildcard *.c))
\t$(CC) -o $@ $^
\t./$@
"""

PYTHON_JOB = """\
import collections, random
draw = random.Random(0).randrange
counts = collections.Counter()
for _ in range(25_000):
    n, steps = draw(1, 1000), 0
    while n > 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    counts[steps] += 1
print(counts.most_common(3))
"""

FILES_JOB = """\
set -e
tar -xf tree.tar --no-same-owner
cp -r tree copy
diff -r tree copy
grep -rl abc copy | wc -l
find copy -type f -size +2 | wc -l
rm -r tree copy
"""


def c_build(workspace: Path) -> list[str]:
    """Compile, link and run a program of six generated files."""
    draw = random.Random(0).randrange
    headers = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "unistd"))
    declarations, value = "", "1"
    for file in range(5):
        text = headers
        for name in (f"f{file}_{number}" for number in range(10)):
            step = f"x = (x ^ x >> {draw(1, 31)}) * {draw(1 << 30) | 1}u + i;"
            text += f"unsigned {name}(unsigned x) {{ for (int i = 0; i < 99; i++) {step} "
            text += "return x; }\n"
            declarations += f"unsigned {name}(unsigned);\n"
            value = f"{name}({value})"
        (workspace / f"part{file}.c").write_text(text)
    main = f'int main(void) {{ printf("%u\\n", {value}); }}\n'
    (workspace / "main.c").write_text(headers + declarations + main)
    (workspace / "Makefile").write_text(MAKEFILE)
    return ["make", "--silent", "--always-make"]


def python_job(workspace: Path) -> list[str]:
    """Count the steps of Collatz sequences, with next to no system calls."""
    (workspace / "job.py").write_text(PYTHON_JOB)
    return ["python3", "job.py"]


def file_job(workspace: Path) -> list[str]:
    """Unpack, copy, compare, search and remove 2,000 small files."""
    source = random.Random(0)
    with tarfile.open(workspace / "tree.tar", "w") as archive:
        for number in range(2000):
            content = source.randbytes(source.randrange(2000)).hex().encode()
            entry = tarfile.TarInfo(f"tree/{number % 10}/{number // 200}/{number}.txt")
            entry.size, entry.mtime = len(content), 1_000_000_000
            archive.addfile(entry, BytesIO(content))
    return ["sh", "-c", FILES_JOB]


@contextmanager
def contenders(job: Job, site: Site) -> Iterator[Contenders]:
    """Run the job in each way. All share one core, the supervisor too."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    command = job(site.workspace)
    bare = launchers.bare(command)
    checked = partial(_checked, process.run(bare))

    def alone(mechanism: str) -> Callable[[], process.Clocked] | Absent:
        try:
            process.run(launchers.control(site, mechanism, ["true"]))
        except process.CommandError as error:
            return Absent(error.reason)
        return partial(checked, launchers.control(site, mechanism, command))

    yield {
        "no jail": partial(checked, bare),
        "jail": partial(checked, launchers.jail(site, command)),
        "no jail, again": partial(checked, bare),
        "jail, no limits": partial(checked, launchers.jail(site, command, NO_LIMITS)),
        "seccomp alone": alone("seccomp"),
        "Landlock alone": alone("landlock"),
        "bubblewrap": partial(checked, launchers.bubblewrap(site, command)),
        "`jail run true`": partial(process.clocked, launchers.jail(site, ["true"])),
    }


def _checked(expected: bytes, argv: list[str]) -> process.Clocked:
    done = process.clocked(argv)
    if done.output != expected:
        raise process.CommandError(f"{argv[0]} printed {done.output!r}, not {expected!r}")
    return done
