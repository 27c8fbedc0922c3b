"""`jail run`: arguments, exit statuses, and where the command finds itself."""

import pytest

from support import PYTHON


def test_a_run_that_succeeds_prints_nothing_of_its_own(jail):
    done = jail.cli("run", "echo", "hello")
    assert (done.status, done.stdout, done.stderr) == (0, "hello\n", "")


def test_options_end_at_the_command(jail):
    words = ["--memory", "1", "--", "-q", "--help", "", "a b", "$HOME", "*", "é"]
    done = jail.cli("run", "--memory=1G", "printf", "%s\\n", *words)
    assert done.stdout.splitlines() == words


def test_short_flags_work(jail):
    done = jail.cli("run", "-q", "-m", "1G", "-e", "A=b", "-w", "/usr", "sh", "-c", "echo $A $PWD")
    assert done.output == "b /usr"


def test_arguments_may_be_any_bytes(jail):
    word = bytes(range(1, 256))
    assert jail.run("printf", "%s", word, text=False).stdout == word


def test_a_long_command_line_arrives_whole(jail):
    words = ["x" * 100_000] * 5 + ["y"] * 20_000
    assert jail.sh('echo $#; printf %s "$@" | wc -c', *words).output.split() == ["20005", "520000"]


@pytest.mark.parametrize("command", ["no-such-program", "./missing", "/usr/bin/missing"])
def test_a_missing_command_gives_127(jail, command):
    done = jail.run(command)
    assert done.ending == (127, "not_found")
    assert done.stderr.startswith("jail: ")
    assert command in done.stderr


@pytest.mark.parametrize("command", ["./data", "./folder"])
def test_a_command_that_cannot_be_executed_gives_126(jail, command):
    jail.write("data")
    jail.mkdir("folder")
    done = jail.run(command)
    assert done.ending == (126, "not_executable")
    assert command in done.stderr


def test_a_script_in_the_workspace_runs(jail):
    jail.write("script", "#!/bin/sh\necho $1\n", mode=0o755)
    assert jail.run("./script", "hello").output == "hello"


def test_the_command_is_found_on_the_path_inside(jail):
    jail.write("bin/tool", "#!/bin/sh\necho found\n", mode=0o755)
    assert jail.run("tool").status == 127
    assert jail.run("tool", env=f"PATH={jail.workspace}/bin").output == "found"


def test_quiet_leaves_only_the_status(jail):
    assert jail.run("sleep", 60, timeout="50ms").stderr.startswith("jail: ")
    done = jail.run("sleep", 60, timeout="50ms", quiet=True)
    assert (done.status, done.stderr) == (124, "")


def test_the_workspace_is_at_its_own_path(jail):
    done = jail.sh("pwd -P; readlink -f /workspace")
    assert done.output.splitlines() == [str(jail.workspace)] * 2


def test_the_workspace_can_be_chosen(jail, outside_file):
    assert jail.run("cat", outside_file.name, workspace=jail.elsewhere).output == "private"
    assert jail.run("cat", outside_file.name, workspace="../elsewhere").output == "private"


def test_the_workspace_can_be_mounted_elsewhere(jail):
    jail.write("file")
    assert jail.sh("pwd -P; ls", workspace_mount="/src").output.split() == ["/src", "file"]
    assert jail.probe("open", jail.workspace / "file", workspace_mount="/src") == "ENOENT"


def test_relative_paths_follow_the_workspace(jail):
    jail.write(".env")
    options = {"cwd": jail.elsewhere, "workspace": jail.workspace, "workspace_mount": "/src"}
    assert jail.probe("open", "/src/.env", deny_read=".env", **options) == "EACCES"


def test_a_workspace_may_have_an_awkward_name(jail):
    folder = jail.mkdir(jail.elsewhere / "my café, v2: #1")
    assert jail.sh("touch made; pwd", cwd=folder).output == str(folder)
    assert (folder / "made").exists()


def test_the_working_folder_can_be_chosen(jail):
    folder = jail.mkdir("sub")
    assert jail.run("pwd", workdir="sub").output == str(folder)
    assert jail.run("pwd", workdir="/tmp").output == "/tmp"


def test_the_host_name_can_be_chosen(jail):
    assert jail.run("uname", "-n").output == "jail"
    assert jail.sh("grep -qw box /etc/hosts && uname -n", hostname="box").output == "box"


def test_the_environment_is_small_and_useful(jail):
    environ = {"TERM": "vt100", "TZ": "UTC0", "LC_TIME": "C", "PATH": "/nowhere:/usr/bin:/bin"}
    inside = dict(
        line.split("=", 1) for line in jail.run("env", environ=environ).output.split("\n")
    )
    assert inside["HOME"] == "/home/jail"
    assert inside["LANG"] == "C.UTF-8"
    assert "/usr/bin" in inside["PATH"].split(":")
    assert "/nowhere" not in inside["PATH"]
    assert [inside[name] for name in ("TERM", "TZ", "LC_TIME")] == ["vt100", "UTC0", "C"]


def test_a_locale_that_does_not_work_inside_is_replaced(jail):
    assert jail.run("printenv", "LANG", environ={"LANG": "xx_XX.UTF-8"}).output == "C.UTF-8"


@pytest.mark.parametrize("value", ["", "a,b", "a=b", "a #b", " a "])
def test_a_variable_is_set_as_given(jail, value):
    assert jail.run("printenv", "NAME", env=f"NAME={value}").stdout == value + "\n"


def test_the_last_value_of_a_variable_wins(jail):
    done = jail.run("env", env=["TZ=one", "TZ=two"], environ={"TZ": "zero"})
    assert [line for line in done.output.split() if line.startswith("TZ=")] == ["TZ=two"]


def test_python_sees_the_cpus_of_the_limit(jail):
    code = "import os; print(os.cpu_count(), len(os.sched_getaffinity(0)))"
    assert jail.run(PYTHON, "-c", code, cpus=1).output == "1 1"


def test_the_command_can_narrow_its_cpus(jail):
    code = """if True:
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(len(os.sched_getaffinity(0)))
    """
    assert jail.python(code, cpus=2).output == "1"


@pytest.mark.parametrize("words", [["--help"], ["run", "--help"], ["--version"]], ids=" ".join)
def test_help_goes_to_standard_output(jail, words):
    done = jail.cli(*words)
    assert "jail" in done.output
    assert done.stderr == ""
