"""Files from Debian's packages, which are never installed: that would start their servers."""

import fcntl
import shutil
import tempfile
from pathlib import Path

from rig import LOCAL, RigError

DOWNLOAD_SECONDS = 600


def _run(*words, **options):
    LOCAL.run(*words, timeout=DOWNLOAD_SECONDS, **options)


def unpack(home, name_package, *patterns):
    """Makes the directory `home` with the package's files that match, unless it is there already.

    `name_package` is a function, since the name may change when the package lists are updated.
    """
    with open(f"{home}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if home.is_dir():
            return
        with tempfile.TemporaryDirectory(dir=home.parent) as folder:
            try:
                _run("apt-get", "download", name_package(), cwd=folder)
            except RigError:  # The package lists are missing or stale.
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
    """Always Debian's Python script: one on PATH may be its successor, with other commands."""
    return _program(build, "rabbitmq-server", "rabbitmqadmin")
