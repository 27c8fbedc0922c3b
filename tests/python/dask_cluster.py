"""Runs `jail.map` on a Dask cluster of two worker processes, and kills one while it is at a job.

It is a program of its own, since Dask's threads must not be in a process that forks for tests.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from concurrent.futures import Executor, wait
from pathlib import Path

import dask
from distributed import Client, LocalCluster

import jail
from support import PATIENCE, processes

COUNT = 30
#: These jobs cannot end before the worker has been killed.
HELD = range(10, 20)
LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def worker(scheduler, folder):
    """Start a worker with a temporary folder of its own, and no nanny to replace it."""
    folder.mkdir()
    argv = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, "--host", LOOPBACK]
    argv += ["--no-nanny", "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    argv += ["--nthreads=1", "--memory-limit=0", f"--local-directory={folder}.dask"]
    with subprocess.Popen(argv, cwd=folder, env={**os.environ, "TMPDIR": folder}) as process:
        try:
            yield process
        finally:
            process.kill()


class Recorder(Executor):
    def __init__(self, executor):
        self.executor, self.futures = executor, []

    def submit(self, *call):
        self.futures.append(self.executor.submit(*call))
        return self.futures[-1]


def jobs(futures, workers, gate):
    def held_workers():
        return [one for one in workers if "sleep" in processes.descendants(one.pid).values()]

    for number in range(COUNT):
        if number == HELD.start:
            # Dask's executor may fail a call whose result is lost just as it arrives.
            wait(futures)
        if number == HELD.stop:
            victim = processes.eventually(held_workers)[0]
            victim.kill()
            victim.wait()
            (gate / "open").touch()
        hold = "until [ -e /gate/open ]; do sleep 0.1; done; " if number in HELD else ""
        yield jail.Job(hold + "cat in - >out", files={"in": f"{number}"}, input="!", collect="out")


def check(executor, workers, gate):
    results = jail.map(
        jobs(executor.futures, workers, gate),
        executor=executor,
        shell=True,
        allow_read=f"{gate}:/gate",
    )
    got = [(result.error, result.returncode, result.files) for result in results]
    assert got == [(None, 0, {"out": b"%d!" % number}) for number in range(COUNT)], got
    assert {one.poll() for one in workers} == {None, -9}

    # Dask takes equal calls for one, and errors travel as well.
    same = ["cat", "/proc/sys/kernel/random/uuid"]
    *drawn, failed = jail.map([same, same, same, ["no-such-program"]], executor=executor)
    assert len({result.stdout for result in drawn}) == 3, drawn
    assert (type(failed.error), failed.report.outcome) == (FileNotFoundError, "not_found")


def main():
    processes.adopt_orphans()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "gate").mkdir()
        dask.config.set({"temporary-directory": str(folder)})
        cluster = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
        )
        address = stack.enter_context(cluster).scheduler_address
        workers = [stack.enter_context(worker(address, folder / name)) for name in "ab"]
        client = stack.enter_context(Client(address))
        client.wait_for_workers(2, timeout=8 * PATIENCE)
        check(Recorder(client.get_executor()), workers, folder / "gate")
    assert processes.eventually(lambda: not processes.descendants())


if __name__ == "__main__":
    main()
