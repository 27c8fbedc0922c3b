"""`jail.map`: order, bounds, failures, executors, interrupts and the progress bar."""

import contextlib
import itertools
import multiprocessing
import os
import pickle
import pty
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from pathlib import Path

import pytest

import jail
from jail import Job
from jail._map.progress import describe
from support import REPOSITORY, processes

STUBBORN = ["sh", "-c", "trap '' INT TERM; sleep 60"]


@pytest.fixture
def temporary(as_caller, monkeypatch):
    """The caller's temporary folder, which must be empty after the test."""
    folder = as_caller.mkdir(as_caller.elsewhere / "tmp")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not os.listdir(folder)


def one(job, **settings):
    (result,) = jail.map([job], **settings)
    return result


def sleepers():
    return [pid for pid, name in processes.descendants().items() if name == "sleep"]


def process_pool(size):
    return ProcessPoolExecutor(size, multiprocessing.get_context("fork"))


@pytest.mark.parametrize("kind", [contextlib.nullcontext, ThreadPoolExecutor, process_pool])
def test_every_job_has_its_result_in_order(as_caller, temporary, kind):
    jobs = [
        Job(["sh", "-c", "cat - in/a >b; echo é"], input="1", files={"in/a": b"\xff"}, collect="b"),
        ["sh", "-c", "echo no >&2; exit 3"],
        ["no-such-program"],
        Job(["sleep", "60"], settings={"timeout": 0.05}),
        Job(["true"], settings={"memory": "lots"}),
        ["sh", "-c", "kill -TERM $$"],
        [],
        ["sh", "-c", "pwd; ls -A"],
    ]
    with kind(None if kind is contextlib.nullcontext else 2) as executor:
        results = list(jail.map(jobs, executor=executor, text=True))
    assert [r.returncode for r in results] == [0, 3, None, -9, None, -15, None, 0]
    errors = {place: type(r.error) for place, r in enumerate(results) if r.error}
    assert errors == {2: FileNotFoundError, 4: jail.JailError, 6: IndexError}
    outcomes = ["exited", "exited", "not_found", "timeout", "error", "signaled", None, "exited"]
    assert [r.report and r.report.outcome for r in results] == outcomes
    assert (results[0].stdout, results[0].files) == ("é\n", {"b": b"1\xff"})
    assert results[0].job is jobs[0]
    assert (results[1].stderr, results[2].stderr) == ("no\n", "")
    assert results[7].stdout == "/workspace\n"


def test_order_holds_when_the_first_job_ends_last(as_caller, temporary):
    shared = as_caller.mkdir(as_caller.elsewhere / "shared")
    commands = ["until [ -e /s/go ]; do sleep 0.01; done; echo 0", "echo 1", "echo 2; : >/s/go"]
    with ThreadPoolExecutor(2) as executor:
        results = jail.map(commands, executor=executor, shell=True, allow_write=f"{shared}:/s")
        assert [int(result.stdout) for result in results] == [0, 1, 2]


def test_a_jobs_settings_go_on_top_of_the_shared_ones(as_caller, temporary):
    os.environ.update(A="a", B="b")
    command = "echo $A$B $(cat /proc/sys/kernel/hostname)"
    jobs = [
        Job(command, settings={"allow_env": "B", "hostname": "own"}),
        command,
        Job(["/usr/bin/env"], settings={"shell": False, "env": {"C": "c"}, "allow_env": ""}),
    ]
    first, second, third = jail.map(jobs, shell=True, allow_env=iter("A"), hostname="all")
    assert (first.stdout, second.stdout) == (b"ab own\n", b"a all\n")
    assert "allow_env" in str(third.error)
    assert one(["/usr/bin/env"], env={"C": "c"}).stdout == b"C=c\n"


def test_a_profile_cannot_put_a_job_in_the_workers_folder(as_caller, temporary):
    as_caller.write("mine.ini", f"[workspace]\npath = {as_caller.workspace}\nmode = copy\n")
    result = one(Job("ls; echo x >made", collect="made"), shell=True, profile="./mine.ini")
    assert (result.stdout, result.files) == (b"", {"made": b"x\n"})
    assert os.listdir() == ["mine.ini"]


def test_a_job_is_copied_as_it_is_submitted(as_caller, temporary):
    def jobs():
        words, files = ["cat"], {}
        for name in "abcdef":
            words[1:], files[name] = [name], name
            yield Job(words, files=files)
            files.clear()

    assert b"".join(result.stdout for result in jail.map(jobs())) == b"abcdef"


@pytest.mark.parametrize(
    ("commands", "keywords", "error", "words"),
    [
        ("ls", {}, TypeError, "put this one in a list"),
        (Job("ls"), {}, TypeError, "put this one in a list"),
        (7, {}, TypeError, "not iterable"),
        ([], {"executor": object()}, TypeError, "concurrent.futures.Executor"),
        ([], {"buffersize": 0}, ValueError, "at least 1"),
        ([], {"max_output": -1}, ValueError, "at least 0"),
        ([], {"max_output": "1M"}, TypeError, "max_output takes a whole number"),
        ([], {"memroy": None}, TypeError, "did you mean 'memory'"),
        ([], {"strict": "no"}, TypeError, "True or False"),
        ([], {"workspace": "."}, ValueError, "allow_read"),
        ([], {"cwd": "."}, TypeError, "cwd"),
    ],
)
def test_a_bad_call_raises_at_once(commands, keywords, error, words):
    with pytest.raises(error, match=words):
        jail.map(commands, **keywords)


@pytest.mark.parametrize("field", ["input", "files", "collect", "settings"])
def test_a_field_of_a_wrong_type_is_named(field):
    error = one(Job(["true"], **{field: None})).error
    assert isinstance(error, TypeError)
    assert f"{field} must be" in str(error)


# Files


@pytest.mark.parametrize("field", ["files", "collect"])
def test_a_path_must_lie_in_the_workspace(as_caller, temporary, field):
    outside = as_caller.elsewhere / "planted"
    bad = ["../x", "a/../../../x", str(outside), "", ".", "a/", "a\0b"]
    jobs = [Job(["true"], **{field: {path: "x"}}) for path in [*bad, "./a//..b"]]
    *refused, control = jail.map(jobs)
    assert all("is not a file in the workspace" in str(result.error) for result in refused)
    assert control.returncode == 0
    assert not outside.exists()


def test_files_that_cannot_be_written_fail_their_own_job(as_caller, temporary):
    files = [{"a": "", "a/b": ""}, {"a": "", "./a": ""}, {"a" * 300: ""}, {"a": 1}, {"a": ""}]
    errors = [type(r.error) for r in jail.map(Job(["true"], files=each) for each in files)]
    assert errors == [FileExistsError, FileExistsError, OSError, TypeError, type(None)]


def test_only_regular_files_of_the_workspace_come_back(as_caller, temporary, outside_file):
    script = f"""
        ln -s {outside_file} link; ln -s {outside_file.parent} through; mkfifo fifo; mkdir folder
        truncate -s 1T huge; echo fine >folder/plain; : >empty
    """
    reasons = {
        "link": "symbolic link",
        f"through/{outside_file.name}": "symbolic link",
        "fifo": "Not a regular file",
        "fifo/below": "Not a directory",
        "folder": "Not a regular file",
        "huge": "max_output",
        "absent": "No such file",
    }
    result = one(Job(script, collect=[*reasons, "folder/plain", "empty"]), shell=True)
    assert (result.returncode, result.files) == (0, {"folder/plain": b"fine\n", "empty": b""})
    assert result.missing.keys() == reasons.keys()
    assert all(reasons[name] in result.missing[name] for name in reasons)


def test_max_output_bounds_each_stream_and_the_files_together(as_caller, temporary):
    job = Job("head -c 200000 /dev/zero | tee a b; echo end >&2; echo >c", collect=["a", "b", "c"])
    cut = one(job, shell=True, max_output=199_999)
    assert (cut.returncode, len(cut.stdout), cut.stderr) == (0, 199_999, b"end\n")
    assert (cut.truncated, list(cut.files)) == (True, ["c"])
    whole = one(job, shell=True, max_output=200_000)
    assert (whole.truncated, list(whole.files)) == (False, ["a"])


def test_a_large_input_that_is_echoed_or_ignored(as_caller, temporary):
    data = bytes(range(256)) * 4096
    echoed, ignored = jail.map(Job([program], input=data) for program in ("cat", "true"))
    assert (echoed.stdout, ignored.returncode) == (data, 0)


@pytest.mark.parametrize(
    "script", ["mkdir -p d/d; chmod 0 d/d d .", "mkdir -p $(printf 'd/%.0s' $(seq 100))"]
)
def test_a_workspace_that_is_closed_or_deep_is_removed(as_caller, temporary, script):
    assert one(script, shell=True).returncode == 0
    assert not os.listdir(temporary)


# Bounds and failures


class Counting(Executor):
    """Runs nothing. Ends the oldest job only once `size` are waiting."""

    def __init__(self, size):
        self.futures, self.size = [], size

    def submit(self, *_):
        self.futures.append(Future())
        if len(self.futures) >= self.size:
            self.futures[-self.size].set_result({"returncode": 0})
        return self.futures[-1]


def test_an_endless_source_is_read_only_as_far_as_the_buffer():
    executor = Counting(5)
    results = jail.map(itertools.repeat(["true"]), executor=executor, buffersize=5)
    assert not executor.futures
    for delivered in range(20):
        next(results)
        assert len(executor.futures) == delivered + 5
    results.close()
    assert [future.cancelled() for future in executor.futures] == [False] * 20 + [True] * 4


def test_a_full_buffer_waits_for_its_oldest_job(as_caller, temporary):
    taken = []
    commands = (taken.append(n) or ["true"] for n in range(8))
    for delivered, _ in enumerate(jail.map(commands, buffersize=2)):
        assert len(taken) <= delivered + 2


def test_a_source_that_raises_loses_no_earlier_result(as_caller, temporary):
    results = jail.map(["echo", str(6 // n)] for n in (3, 2, 1, 0))
    assert [int(next(results).stdout) for _ in range(3)] == [2, 3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_a_job_that_the_executor_cancels_has_a_result():
    class Cancelling(Executor):
        def submit(self, *_):
            future = Future()
            threading.Timer(0.01, future.cancel).start()
            return future

    assert isinstance(one(["true"], executor=Cancelling()).error, CancelledError)


def test_a_worker_that_lacks_the_binary_or_the_profile_says_so(as_caller, temporary):
    with process_pool(1) as executor:
        assert "absent.ini" in str(one(["true"], executor=executor, profile="./absent.ini").error)
        assert one(["true"], executor=executor).returncode == 0
    os.environ["JAIL_BINARY"] = "/absent/jail"
    with process_pool(1) as executor:
        errors = [result.error for result in jail.map(["true"] * 2, executor=executor)]
    assert [type(error) for error in errors] == [jail.JailError] * 2
    assert "cannot run /absent/jail" in str(errors[0])


def test_a_killed_pool_worker_takes_its_jail_along_and_is_swept_up_after(as_caller, temporary):
    processes.adopt_orphans()

    def commands():
        yield ["sleep", "60"]
        assert processes.eventually(sleepers)
        # The control: a workspace that is in use is left alone.
        assert one(["true"]).returncode == 0
        assert len(os.listdir(temporary)) == 1
        os.kill(worker, signal.SIGKILL)
        executor.shutdown()
        yield ["true"]

    with process_pool(1) as executor:
        worker = executor.submit(os.getpid).result()
        results = jail.map(commands(), executor=executor)
        assert isinstance(next(results).error, BrokenExecutor)
        with pytest.raises(BrokenExecutor):
            next(results)
    assert processes.eventually(lambda: not processes.descendants())
    assert len(os.listdir(temporary)) == 1
    assert one(["true"]).returncode == 0
    assert not os.listdir(temporary)


def test_jobs_results_and_errors_pickle(as_caller, temporary):
    def copy(value):
        return pickle.loads(pickle.dumps(value))

    job = Job(["cat", "a"], files={"a": "x"}, collect=["a", "b"], settings={"tool": [Path("cat")]})
    done, failed = jail.map([job, ["no-such-program"]])
    assert (done.returncode, copy(done)) == (0, done)
    assert copy(failed).error.report == failed.report
    ran = jail.run(["false"])
    assert copy(ran).report == ran.report
    for call in (
        ran.check_returncode,
        lambda: jail.run(["sleep", "60"], timeout=0.01),
        lambda: jail.run(["true"], memory="lots"),
    ):
        with pytest.raises(jail.subprocess.SubprocessError) as caught:
            call()
        assert (str(copy(caught.value)), vars(copy(caught.value))) == (
            str(caught.value),
            vars(caught.value),
        )


# Stopping


@pytest.mark.parametrize("kind", [contextlib.nullcontext, ThreadPoolExecutor])
def test_an_interrupt_ends_the_jails_and_removes_their_workspaces(as_caller, temporary, kind):
    main = threading.get_ident()

    def interrupt():
        processes.eventually(sleepers)
        processes.eventually(lambda: sys._current_frames()[main].f_code.co_name == "_wait")
        signal.pthread_kill(main, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    descriptors = os.listdir("/dev/fd")
    with kind() as executor:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            list(jail.map([STUBBORN] * 50, executor=executor))
        assert not processes.descendants()
        assert not os.listdir(temporary)
    assert processes.eventually(lambda: threading.active_count() == 1)
    assert os.listdir("/dev/fd") == descriptors


def run_python(programs, scratch, *words):
    """Run a program that uses the package, and see that it leaves no temporary file."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        environment = {
            "PYTHONPATH": f"{REPOSITORY}/python:{REPOSITORY}/tests",
            "JAIL_BINARY": programs.jail,
            "TMPDIR": folder,
        }
        argv = [sys.executable, "-B", *words]
        done = subprocess.run(argv, env=environment, capture_output=True, text=True, timeout=300)
        assert not os.listdir(folder), done.stderr
    return done


def test_a_program_that_exits_midway_does_not_run_the_rest(programs, scratch):
    code = f"""if True:
        import jail
        results = jail.map([["sleep", "0.1"]] + [{STUBBORN}] * 50)
        print(next(results).returncode)
        raise SystemExit(3)
    """
    done = run_python(programs, scratch, "-c", code)
    assert (done.returncode, done.stdout, done.stderr) == (3, "0\n", "")


def test_an_exit_does_not_wait_for_a_lock_that_a_frozen_thread_holds(programs, scratch):
    code = """if True:
        import concurrent.futures, os, sys, jail

        class Locked(concurrent.futures.Future):
            def cancel(self, leave=os._exit):
                leave(9)  # Where a real one could wait for ever.

        class Stuck(concurrent.futures.Executor):
            futures = []

            def submit(self, *_):
                self.futures.append(Locked())
                if len(self.futures) == 2:
                    self.futures[0].set_result({"returncode": 0})
                return self.futures[-1]

        results = jail.map(["true"] * 2, executor=Stuck())
        next(results)
        if sys.argv[1:]:
            results.close()
    """
    assert run_python(programs, scratch, "-c", code).returncode == 0
    assert run_python(programs, scratch, "-c", code, "close").returncode == 9


# The progress bar


def test_the_bar_is_erased_before_each_result(as_caller, temporary):
    gate = as_caller.mkdir(as_caller.elsewhere / "gate")
    near, far = pty.openpty()
    seen = bytearray()

    def watch():
        while b"1/2 jobs" not in seen:
            seen.extend(os.read(near, 4096))
        (gate / "open").touch()
        while b"\n" not in seen:
            seen.extend(os.read(near, 4096))

    commands = ["until [ -e /gate/open ]; do sleep 0.01; done", "true"]
    with ThreadPoolExecutor(3) as executor, open(far, "w") as sys.stderr:
        watcher = executor.submit(watch)
        for _ in jail.map(commands, executor=executor, shell=True, allow_read=f"{gate}:/gate"):
            print("result", file=sys.stderr)
        watcher.result()
    *_, bar, blank, printed = seen.partition(b"\r\n")[0].split(b"\r")
    assert bar.startswith(b"jail: [#")
    assert (blank, printed) == (b" " * len(bar.rstrip()), b"result")


@pytest.mark.parametrize(("ends", "progress"), [(os.pipe, True), (pty.openpty, False)])
def test_no_bar_without_a_terminal_or_when_it_is_off(as_caller, temporary, ends, progress):
    near, far = ends()
    with open(far, "w") as sys.stderr:
        assert one(["sleep", "0.1"], progress=progress).returncode == 0
        print("end", end="", file=sys.stderr, flush=True)
        assert os.read(near, 1) == b"e"


def test_the_bars_text():
    assert (
        describe(500, 2000, 5)
        == "jail: [#####               ] 500/2,000 jobs, 100.0/s, 0:00:15 left"
    )
    assert describe(0, 2, 0) == "jail: [                    ] 0/2 jobs, 0.0/s"
    assert describe(1500, 0, 10) == "jail: 1,500 jobs, 150.0/s"


# Whole programs


def test_the_example_grades_each_kind_of_program(programs, scratch):
    done = run_python(programs, scratch, REPOSITORY / "examples/grade.py", "8")
    tally = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert tally == ["3 right", "2 no answer", "1 wrong", "1 crashed", "1 stopped: cpu_time"]
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker_gives_every_result(programs, scratch):
    done = run_python(programs, scratch, Path(__file__).with_name("dask_cluster.py"))
    assert done.returncode == 0, done.stderr
