"""A network for one test: namespaces with no way out, which hold the servers of `mock_servers`.

Every name under .test leads to those servers. `/hello` is a page, `/simple/` a Python index,
`/npm/` a registry, and `/sample.git` a repository. Each holds a project named "sample".
"""

import base64
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import zipfile

from support import PYTHON, mock_servers
from support.mock_servers import IPV4, IPV6

_CERTIFIED = ["site", "other", "index", "ipv6", "both", "listed", "missing", "xn--bcher-kva"]


class Internet:
    """Starts the servers. From then on, all that `jail` runs, jailed or not, runs beside them."""

    def __init__(self, jail, folder):
        self.ca = jail.write(jail.elsewhere / "ca.pem", (folder / "ca.pem").read_text())
        self._log = jail.write(jail.elsewhere / "servers.log")
        root = jail.caller.uid == 0
        as_user = [] if root else ["--map-current-user", "--keep-caps"]
        servers = jail.outside.popen(
            *["unshare", "--net", "--mount", *as_user],
            *[PYTHON, "-S", folder / "mock_servers.py", folder, self._log],
            environ={"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"},
        )
        assert servers.read_line() == "ready"
        as_user = [] if root else ["--user", "--preserve-credentials"]
        enter = ["nsenter", "--target", servers.pid, "--net", "--mount", *as_user]
        start = jail.outside.popen

        def start_beside(*argv, through=(), cwd=jail.workspace, **options):
            return start(*argv, through=[*enter, "env", "-C", cwd, *through], **options)

        jail.outside.popen = start_beside
        #: The caller's variables that name the test's CA.
        self.trust = dict.fromkeys(
            [
                "CURL_CA_BUNDLE",
                "GIT_SSL_CAINFO",
                "NODE_EXTRA_CA_CERTS",
                "PIP_CERT",
                "SSL_CERT_FILE",
            ],
            self.ca,
        )

    def saw(self, kind, fact):
        """Return that fact of each "look-up", "request", "banner", "count" or "tunnel" so far."""
        entries = map(json.loads, self._log.read_text().splitlines())
        return [entry[fact] for entry in entries if entry["kind"] == kind]


def denials(result):
    """Return {target: remedy} for a run's refused connections."""
    return {d["target"]: d["remedy"] for d in result.report["denials"] if d["kind"] == "network"}


def traffic(result):
    """Return the report's `network` as {(host, port): entry}."""
    return {(entry["host"], entry["port"]): entry for entry in result.report["network"]}


def prepare(folder):
    """Fill a folder with what the servers need, for every caller to read."""
    site = folder / "site"
    site.mkdir(parents=True)
    shutil.copy(mock_servers.__file__, folder)
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n::1 localhost\n{IPV4} listed.test\n")
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\nsearch .\noptions timeout:30\n")
    (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
    (site / "hello").write_text("hello\n")
    _make_certificates(folder)
    _make_index(site / "simple/sample")
    _make_registry(site / "npm")
    _make_repository(site)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder


def _make_certificates(folder):
    def request(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        command = ["openssl", "req", "-x509", "-subj", f"/CN=test {name}", *key, *files, *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    names = ",".join([*(f"DNS:{name}.test" for name in _CERTIFIED), f"IP:{IPV4}", f"IP:{IPV6}"])
    request("ca", "-addext", "keyUsage=keyCertSign")
    request(
        *["server", "-CA", "ca.pem", "-CAkey", "ca.key"],
        *["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"],
    )


def _make_index(folder):
    folder.mkdir(parents=True)
    name = "sample-1.0-py3-none-any.whl"
    with zipfile.ZipFile(folder / name, "w") as wheel:
        wheel.writestr("sample.py", "print(42)\n")
        information = {
            "METADATA": "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        for file, text in information.items():
            wheel.writestr(f"sample-1.0.dist-info/{file}", text)
    (folder / "index.html").write_text(f'<!DOCTYPE html><a href="{name}">{name}</a>')


def _make_registry(folder):
    folder.mkdir()
    manifest = {"name": "sample", "version": "1.0.0"}
    files = {"package.json": json.dumps(manifest), "index.js": "console.log(42)"}
    with tarfile.open(folder / "sample.tgz", "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512((folder / "sample.tgz").read_bytes()).digest())
    dist = {
        "tarball": "https://index.test/npm/sample.tgz",
        "integrity": f"sha512-{digest.decode()}",
    }
    versions = {"1.0.0": manifest | {"dist": dist}}
    listing = {"name": "sample", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    (folder / "sample").write_text(json.dumps(listing))


def _make_repository(site):
    script = """
        git init -q -b main source && echo 42 >source/answer && git -C source add answer
        git -C source -c user.name=t -c user.email=t@t.invalid commit -qm 0
        git clone -q --bare source sample.git && git -C sample.git update-server-info
    """
    subprocess.run(["sh", "-ec", script], cwd=site, env={"PATH": "/usr/bin:/bin"}, check=True)
