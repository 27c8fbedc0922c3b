"""Signals reach the command as they would without a jail."""

import signal

import pytest

from support import proc_status

FORWARDED = ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"]


@pytest.mark.parametrize("name", FORWARDED)
def test_a_signal_reaches_the_commands_handler(jail, name):
    process = jail.popen("sh", "-c", f"trap 'echo caught; exit 7' {name}; sleep 60 & echo; wait")
    process.read_line()
    process.send_signal(signal.Signals[f"SIG{name}"])
    done = process.finish()
    assert (done.ending, done.stdout) == ((7, "exited"), "caught\n")


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM], ids=repr)
def test_a_signal_ends_a_command_that_has_no_handler(jail, number):
    process = jail.popen("sh", "-c", "echo; exec sleep 60")
    process.read_line()
    process.send_signal(number)
    assert process.finish().ending == (128 + number, "signaled")


def test_a_command_can_carry_on_after_a_signal(jail):
    script = "trap 'echo caught' INT; echo; for i in $(seq 600); do sleep 0.1 & wait; done"
    process = jail.popen("sh", "-c", script)
    process.read_line()
    for _ in range(3):
        process.send_signal(signal.SIGINT)
        assert process.read_line() == "caught"


def test_dispositions_and_the_mask_are_reset(jail):
    def meddle():
        for number in (signal.SIGPIPE, signal.SIGUSR1, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGCHLD])

    def masks(runner):
        status = proc_status(runner.run("cat", "/proc/self/status", preexec_fn=meddle).output)
        return [int(status[name], 16) for name in ("SigIgn", "SigBlk")]

    assert masks(jail) == [0, 0]
    assert all(masks(jail.outside))
