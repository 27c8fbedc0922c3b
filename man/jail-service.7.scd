jail-service(7)

# NAME

jail-service - run a server in a jail, under systemd

# DESCRIPTION

*jail run* stays in the foreground, passes signals to its command, and exits
with the command's status, so a service manager can treat it as the server.

```
jail run --profile server -p 8080:80 python3 -m http.server 80
```

The *server* profile makes the workspace read-only, raises the limits, and lets
the jail outlive its caller. *-p* publishes a TCP port, on 127.0.0.1 unless an
address is given. A port that is in use is an error before the command starts.

# THE SERVER

- It must stay in the foreground: the jail ends when its command does.
- It must accept IPv4 on 127.0.0.1 or on every address. It may use a low port.
- It sees each client as coming from inside the jail. A check that trusts
  loopback, such as Redis's protected mode, therefore trusts every client.
- It writes only to _/tmp_, which vanishes, and to *write* paths.
- It connects to nothing unless *--allow-net* says so. *localhost:5432* is that
  port of the host.

_docs/network.md_ has the bounds on connections.

# A UNIT

_jail@.service_ is installed as an example, in _share/jail/systemd_ under the
prefix. The service *jail@*_NAME_ runs the program _/srv/NAME/run_ as the user
_NAME_, under *server* and then _/etc/jail/NAME.ini_.

For Redis, as _cache_, the profile is:

```
[filesystem]
write = /var/lib/cache:/data

[network]
publish = 6379:6379
```

and the program is:

```
#!/bin/sh
exec redis-server --dir /data
```

Without *exec*, the shell would get the signals in the server's place. Then:

```
useradd --system cache
install -d -o cache /var/lib/cache
cp /usr/local/share/jail/systemd/jail@.service /etc/systemd/system
systemctl enable --now jail@cache
```

A unit of your own needs these:

*Delegate=yes*
	Lets *jail* make a cgroup below the service's, so that the kernel enforces
	the limits. With *--strict*, it refuses to run if that fails.

*KillMode=mixed*
	Sends *SIGTERM* to *jail* alone. It passes that to the server and waits, and
	open connections are carried meanwhile. By default systemd would signal every
	process at once, the proxy too. After *TimeoutStopSec=*, all are killed.

Leave out *RestrictNamespaces=*, *SystemCallFilter=* and the settings that cover
parts of _/proc_, such as *ProtectKernelTunables=*: *jail* must make namespaces
and mount a _/proc_ of its own. *Type=notify* and socket activation do not work,
since those sockets stay outside.

The server's output goes to the journal. To reload it, add
*ExecReload=kill -HUP $MAINPID*. For a host port below 1024, add
*AmbientCapabilities=CAP_NET_BIND_SERVICE*; the server does not get it.

# SEE ALSO

*jail*(1), *jail-profile*(5), *systemd.kill*(5), *systemd.resource-control*(5)
