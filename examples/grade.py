"""Grade Python programs, each in a jail of its own. They stand in for a model's answers.

    python3 examples/grade.py                 # 1,000 programs, on this machine
    python3 examples/grade.py 1000 --dask ADDRESS

The task: read numbers from stdin, and write the sum of their squares to answer.txt. The right
answer never enters the jail, so a program can neither read it nor forge its verdict.
"""

import argparse
import collections
import contextlib
import importlib
import random
from collections.abc import Iterator
from concurrent.futures import Executor

import jail

READ = "numbers = [int(word) for word in input().split()]\n"
WRITE = "with open('answer.txt', 'w') as file:\n    print(total, file=file)\n"
RIGHT = READ + "total = sum(n * n for n in numbers)\n" + WRITE
FLAWED = [
    READ + "total = sum(numbers) ** 2\n" + WRITE,
    READ + "total = sum(n * n for n in number)\n" + WRITE,
    READ + "print(sum(n * n for n in numbers))\n",
    "import os\nos.symlink('/etc/passwd', 'answer.txt')\n",
    "while True:\n    pass\n",
]


def job(index: int) -> jail.Job:
    """Pair a program with its input. Of each hundred programs, the first five are flawed."""
    program = FLAWED[index % 100] if index % 100 < len(FLAWED) else RIGHT
    numbers = random.Random(index).sample(range(1, 1000), 10)
    return jail.Job(
        ["python3", "solution.py"],
        files={"solution.py": program},
        input=" ".join(map(str, numbers)),
        collect=["answer.txt"],
    )


def verdict(result: jail.JobResult) -> str:
    """Judge one program."""
    if result.error or not result.report:
        return f"not graded: {result.error}"
    if result.report.outcome != "exited":
        return f"stopped: {result.report.outcome}"
    if result.returncode != 0:
        return "crashed"
    if "answer.txt" in result.missing:
        return "no answer"
    expected = sum(int(word) ** 2 for word in result.job.input.split())
    return "right" if result.files["answer.txt"].strip() == b"%d" % expected else "wrong"


@contextlib.contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    """Give the executor of a Dask scheduler, or None for this machine's threads."""
    if address is None:
        yield None
        return
    with importlib.import_module("distributed").Client(address) as client:
        yield client.get_executor()


def main() -> None:
    """Print how many programs got each verdict."""
    parser = argparse.ArgumentParser(description="Grade Python programs in jails.")
    parser.add_argument("count", type=int, nargs="?", default=1000)
    parser.add_argument("--dask", metavar="ADDRESS", help="a Dask scheduler's address")
    options = parser.parse_args()
    jobs = [job(index) for index in range(options.count)]
    with cluster(options.dask) as executor:
        # CPU time judges a program alike on a busy machine. The timeout is for one that sleeps.
        results = jail.map(
            jobs, executor=executor, cpu_time=1, timeout=60, memory="256M", disk="1M"
        )
        tally = collections.Counter(map(verdict, results))
    for name, count in tally.most_common():
        print(f"{count:5} {name}")


if __name__ == "__main__":
    main()
