"""Files from Debian packages, which are only unpacked: installing them would start servers."""

import fcntl
import shutil
import tempfile
from pathlib import Path

from fixture import LOCAL, FixtureError

DOWNLOAD_SECONDS = 600


def _run(*args, **options):
    LOCAL.run(*args, timeout=DOWNLOAD_SECONDS, **options)


def unpack(home, name_package, *patterns):
    """Creates the directory `home` with the package's files that match, unless it exists.

    `name_package` is a function that returns the package's name, since updating the package lists
    may change the name.
    """
    with open(f"{home}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if home.is_dir():
            return
        with tempfile.TemporaryDirectory(dir=home.parent) as folder:
            try:
                _run("apt-get", "download", name_package(), cwd=folder)
            except FixtureError:  # The package lists are missing or stale.
                _run("apt-get", "update")
                _run("apt-get", "download", name_package(), cwd=folder)
            tree = Path(folder, "tree")
            tree.mkdir()
            _run("sh", "-c", 'dpkg-deb --fsys-tarfile ../*.deb | tar -x --wildcards "$@"', "tar",
                 *patterns, cwd=tree)
            tree.rename(home)


def _program(build, package, name):
    home = build / f"unpacked-{package}"
    unpack(home, lambda: package, f"./usr/bin/{name}")
    return home / "usr/bin" / name


def promtool(build):
    return shutil.which("promtool") or _program(build, "prometheus", "promtool")


def rabbitmqadmin(build):
    """Always Debian's Python script. One on PATH may be version 2, which has other commands."""
    return _program(build, "rabbitmq-server", "rabbitmqadmin")
