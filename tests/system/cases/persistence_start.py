"""Where a broker refuses to keep its data, and what it does when it is given no place."""

import ctypes
import errno
import os
import shutil
import stat
import struct
from pathlib import Path

from checks import equal, holds
from harness import case
from rig import LOCAL, Broker, free_port, require_root
from stored import PERSISTENT, Site, refusal, set_format_version

NOBODY = 65534
IO_URING_SETUP = 425  # on every architecture
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2
LOAD_WORD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ERRNO, SECCOMP_RET_ALLOW = 0x80000000, 0x50000, 0x7fff0000


def answering_io_uring_with(action):
    """For `preexec_fn`: a seccomp filter, such as a container's, on that one child."""
    rules = [(LOAD_WORD, 0, 0, 0), (JUMP_IF_EQUAL, 0, 1, IO_URING_SETUP), (RETURN, 0, 0, action),
             (RETURN, 0, 0, SECCOMP_RET_ALLOW)]

    def install():
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
        program = struct.pack("HP", len(rules), ctypes.addressof(code))
        prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)
        equal(prctl(PR_SET_NO_NEW_PRIVS, ctypes.c_ulong(1), zero, zero, zero), 0)
        equal(prctl(PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), program), 0)

    return install


def contents_of(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@case
def new_directory_is_private(t):
    site = Site(t)
    site.end("sigterm")
    equal(stat.S_IMODE(site.directory.stat().st_mode), 0o700)
    equal({stat.S_IMODE(path.stat().st_mode) for path in site.directory.iterdir()}, {0o600})


@case
def second_broker_is_refused(t):
    site = Site(t)
    site.channel().declare("work", durable=True)
    refusal(t, site.directory, site.directory, "another broker")
    site.store("work", ["unharmed"])
    equal(site.restart("sigkill").contents("work"), ["unharmed"])


@case
def newer_format_is_refused_and_left_alone(t):
    site = Site(t)
    site.end("sigterm")
    set_format_version(site.directory, 2)
    before = contents_of(site.directory)
    refusal(t, site.directory, "version 2")
    holds(contents_of(site.directory) == before, "no change", "a change")


@case(error=["EPERM", "ENOSYS"])
def system_that_forbids_io_uring_is_explained(t, error):
    directory = t.scratch_path("data")
    refusal(t, directory, "io_uring", "seccomp", "Docker", "kernel.io_uring_disabled",
            preexec_fn=answering_io_uring_with(SECCOMP_RET_ERRNO | getattr(errno, error)))
    equal(directory.exists(), False)


@case
def path_that_cannot_be_a_directory_is_explained(t):
    file = t.scratch_path("file")
    file.touch()
    refusal(t, file, file, "Not a directory", "--data-dir")
    refusal(t, t.scratch / "no" / "parent", "parent first")


@case(mode=["700", "755"])
def directory_of_another_user_is_explained(t, mode):
    require_root("to become another user")
    directory = t.scratch_path("data")
    directory.mkdir()
    directory.chmod(int(mode, 8))
    os.chown(t.scratch, NOBODY, NOBODY)
    program = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
               shutil.copy(t.build / "wirehare", t.scratch)]
    refusal(t, directory, directory, "Permission denied", "let this user", program=program)


@case
def without_a_directory_it_warns_once_and_touches_no_disk(t):
    home, port = t.scratch_path("home"), free_port()
    home.mkdir()
    admin = ["--admin-socket", t.scratch_path("sock")]
    process = t.spawn_broker(LOCAL, t.build / "wirehare", *admin, "--listen", f"127.0.0.1:{port}",
                             cwd=home, preexec_fn=answering_io_uring_with(SECCOMP_RET_KILL_PROCESS))
    channel = t.channel(Broker(process, ("127.0.0.1", port), LOCAL, []))
    channel.call("exchange.declare", exchange="events", type="fanout", durable=True)
    channel.call("confirm.select")
    for queue in ("a", "b"):
        channel.declare(queue, durable=True)
        channel.publish(queue, bytes(1 << 20), **PERSISTENT)
    equal(channel.confirms(2), ["ack", "ack"])
    files = [link for link in Path(f"/proc/{process.popen.pid}/fd").iterdir()
             if int(link.name) > 2 and (link.is_file() or link.is_dir())
             and os.readlink(link).startswith("/")]
    equal(files, [])
    channel.connection.close()
    process.stop()
    equal((process.log().count("survive a restart"), list(home.iterdir())), (1, []))
