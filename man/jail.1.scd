jail(1)

# NAME

jail - run commands that nobody has read, in a sandbox

# SYNOPSIS

; describe: synopsis
*jail* *--help* | *--version*

# DESCRIPTION

*jail* runs a command in namespaces of its own, without privileges, behind a
list of system calls, and with limits on its whole process tree. By default the
command can change the current folder, its _workspace_, and read the system's
programs. It has no network but its own loopback. When it ends, every process
that it started is killed.

A _policy_ says what the command may do. It is made of the built-in defaults,
then each *--profile* in turn, then the other flags. *jail-profile*(5) explains
the values. *SECURITY.md*, installed with the documentation, says what *jail*
promises and where its protection ends.

# COMMANDS

; describe: commands
The options of *run* end at the first word that is not one, and the rest reaches
_CMD_ unchanged. A _CMD_ without a slash is looked up on the jail's *PATH*.

The _KIND_ of *why* is *read* or *write* with a path, *syscall* with the name of
a call, or *env* with the name of a variable.

# SETTINGS

Each of these flags sets a key of a profile. A later value replaces an earlier
one. A list adds to the earlier list, has commas between its items, and is
cleared by an empty value. A flag cannot be abbreviated.

; describe: setting-flags
# OTHER OPTIONS

; describe: options
# INSIDE THE JAIL

The root is read-only. Besides the workspace, and what the policy grants, it
holds:

- The host's _/usr_, _/bin_, _/sbin_ and _/lib\*_.
- The parts of the host's _/etc_ that programs need and that hold no secret,
  such as the CA certificates, the alternatives, the time zone and the fonts.
- Its own _passwd_, _group_, _hosts_, _hostname_ and _resolv.conf_ in _/etc_.
- Its own _/proc_, and a _/dev_ with _null_, _zero_, _full_, _random_,
  _urandom_, _tty_ and its own _pts_.
- _/tmp_, _/var/tmp_, _/dev/shm_ and the home, _/home/jail_. These are writable,
  share *--tmp-size*, and vanish with the jail.
- _/workspace_, a link to the workspace, unless *--workspace-mount* moves it.

With *--root*, that tree takes the place of the first two, without its _/dev_,
_/sys_ and _/run_, and *--tool* has no effect.

Git gets your name and address, and none of your other configuration. If the
workspace is a linked worktree or a submodule, its repository comes with it.

The environment holds *PATH*, *HOME* and *LANG*=C.UTF-8, then the variables of
yours that *--allow-env* names, then those of *--env*. A locale that would not
load inside is left out.

## Root callers

An ordinary caller's command is that caller outside the jail. Root's command
runs under ids that no account uses. It reaches the workspace and each granted
path as the owner of that path would, so new files belong to that owner. It
reads the system's folders as any user would. Where the workspace's file system
has no idmapped mounts, the command runs as the workspace's owner instead, and
*jail* refuses if that is root.

# STREAMS

The standard streams pass through pipes of the jail's own, so they give no more
access than they were opened with, and allow no seek. If standard output and
standard error are one file, they share a pipe and keep their order. In place of
your terminal, the command gets a pseudo-terminal of its own.

Other descriptors are closed. *--pass-fd* hands one over as it is, under the
same number. It refuses a folder, an *O_PATH* descriptor, and any socket but a
connected or listening Unix one that is not a datagram socket.

*jail* itself writes only to standard error during a run, and starts each line
with "jail: ". After a command that failed, it says what the jail refused and
which flag would allow it. After one that succeeded, it prints only warnings.

# SIGNALS

*SIGHUP*, *SIGINT*, *SIGQUIT*, *SIGTERM*, *SIGUSR1*, *SIGUSR2*, *SIGWINCH* and
*SIGCONT* are passed to the command, or to its process group if they come from
the terminal. One that was ignored when *jail* started, as under *nohup*(1), is
not passed on.

*SIGTSTP* stops every process of the jail, and then *jail*. They continue
together. *SIGKILL* ends *jail* and every process of the jail.

# CGROUPS

Memory, CPUs and processes are limited by a cgroup v2 made for the run. To find
a parent for it, *jail* starts at its own cgroup in _/sys/fs/cgroup_ and goes up
to the first one that it can write and that can give its children the *memory*
and *pids* controllers. Where *jail* is the only process of a delegated cgroup,
it moves itself into a child, _jail-supervisor_, and uses that cgroup.

*--cgroup-parent* names the parent instead, in full or relative to
_/sys/fs/cgroup_. It must hold no process.

Without a parent, a watchdog, the CPU affinity and a resource limit keep the
limits, within the margins that *SECURITY.md* gives. *--strict* refuses to run
that way, and *jail doctor* says how to get a cgroup.

# REPORT

*--report* and *--report-fd* write one JSON object after every run, also after a
refusal.

*version*
	1.

*outcome*
	*exited*, *signaled*, *timeout*, *cpu_time*, *memory*, *not_found*,
	*not_executable* or *error*. A command that itself exits with 124, 125 or
	137 is *exited*.

*exit_code*
	The status that *jail* exits with.

*signal*
	The number of the signal that ended the command, or null.

*errno*
	The number of the error that kept the command from running, or null.

*message*
	Why the command did not run or was ended, or null.

*usage*
	*wall_seconds*, *cpu_seconds* and *peak_memory_bytes*.

*enforced_by*
	For each of *memory*, *cpus*, *pids* and *disk*: *cgroup*, *watchdog*,
	*affinity*, *rlimit* or *none*.

*denials*
	What the jail refused, up to 64 of each kind. Each has a *kind* (*network*,
	*syscall*, *pids*, *tmp* or *path*), a *target*, a *count*, a *message* for
	people, and a *remedy*: the flags that would allow it, or null.

*warnings*
	Lines of text that deserve attention even after a success.

*changes*
	Null.

# EXIT STATUS

*run* exits with the command's own status, or with:

*124*
	The timeout passed.

*125*
	*jail* refused or failed.

*126*
	The command cannot be executed.

*127*
	The command was not found.

*128* + _N_
	Signal _N_ ended the command. The limits on memory and CPU time give 137.

The other commands exit with 0, or with 125 on bad input. *why* exits with 1 if
the policy does not allow it, and *doctor* if this machine cannot run a jail.

# EXAMPLES

Run a project's tests:

```
jail run --profile py python3 -m pytest
```

Let a script read the project and some data, and write to one folder:

```
jail run --workspace-mode read --allow-write out \\
    --allow-read ~/data:/data --timeout 5m ./analyze
```

Save a policy, and ask about it:

```
jail check --profile py --memory 4G >big.ini
jail why --profile big.ini write .git/config
```

# SEE ALSO

*jail-profile*(5), *cgroups*(7), *namespaces*(7), *seccomp*(2), *landlock*(7)
