"""Where a broker keeps its data, which directories it refuses, and how it runs without one."""

import fcntl
import os
import shutil
import stat
from pathlib import Path

import mounts
from checks import equal, holds
from fixture import LOCAL, Broker, free_port, require_root
from harness import case
from node import PERSISTENT, THREADS_FALLBACK, Node, set_format_version, start_fails
from seccomp import forbidding_io_uring

NOBODY = 65534
REMEDIES = ("--data-dir", "--in-memory")


def environment(**variables):
    return {name: value for name, value in os.environ.items()
            if name not in ("HOME", "XDG_STATE_HOME")} | variables


def contents_of(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@case
def new_directory_is_private(t):
    node = Node(t)
    node.stop("sigterm")
    equal(stat.S_IMODE(node.directory.stat().st_mode), 0o700)
    equal({stat.S_IMODE(path.stat().st_mode) for path in node.directory.iterdir()}, {0o600})


@case
def second_broker_is_refused(t):
    node = Node(t)
    node.channel().declare("work", durable=True)
    start_fails(t, node.directory, node.directory, "another broker", *REMEDIES)
    node.store("work", ["unharmed"])
    equal(node.restart("sigkill").contents("work"), ["unharmed"])


@case
def newer_format_is_refused_and_left_alone(t):
    node = Node(t)
    node.stop("sigterm")
    set_format_version(node.directory, 1000)
    before = contents_of(node.directory)
    start_fails(t, node.directory, "version 1000")
    holds(contents_of(node.directory) == before, "no change", "a change")


@case(variable=["HOME", "XDG_STATE_HOME"])
def by_default_what_is_confirmed_is_kept(t, variable):
    home, port = t.scratch_path("home"), free_port()
    home.mkdir()
    if variable == "HOME":
        env = environment(HOME=str(home), XDG_STATE_HOME="relative")
        directory = home / ".local/state/wirehare"
    else:
        env = environment(HOME=str(home), XDG_STATE_HOME=str(home / "not/yet"))
        directory = home / "not/yet/wirehare"
    program = t.build / "wirehare"
    options = ["--admin-socket", t.scratch_path("sock"), "--listen", f"127.0.0.1:{port}"]
    for action in ("--check", "doctor"):
        answer = LOCAL.run(program, action, *options, env=env, cwd=home)
        holds(f" {directory}\n" in answer, "the directory", answer)
    equal(list(home.iterdir()), [])

    def start():
        process = t.spawn_broker(LOCAL, program, *options, env=env, cwd=home)
        return process, t.channel(Broker(process, ("127.0.0.1", port), LOCAL, []))

    process, channel = start()
    process.await_text(f"data: {directory}\n")
    equal({stat.S_IMODE(path.stat().st_mode) for path in home.rglob("*") if path.is_dir()}, {0o700})
    second = LOCAL.attempt(program, *options, env=env, cwd=home)
    holds(second.returncode == 1 and all(word in second.stderr for word in REMEDIES)
          and f"{directory} is in use" in second.stderr, "both remedies", second)
    channel.declare("work", durable=True)
    channel.call("confirm.select")
    channel.publish("work", "kept", **PERSISTENT)
    equal(channel.confirms(1), ["ack"])
    process.crash()
    _, channel = start()
    equal(channel.contents("work"), ["kept"])
    channel.connection.close()


@case
def without_a_home_it_must_be_told_where_data_goes(t):
    missing, file = t.scratch_path("home"), t.scratch_path("file")
    file.touch()
    command = [t.build / "wirehare", "--admin-socket", t.scratch_path("sock")]
    for variables, status in [({}, 2), ({"HOME": "."}, 2), ({"HOME": str(missing)}, 2),
                              ({"XDG_STATE_HOME": f"{file}/state"}, 1)]:
        result = LOCAL.attempt(*command, env=environment(**variables), cwd=t.scratch)
        holds(result.returncode == status and all(word in result.stderr for word in REMEDIES),
              f"both remedies for {variables}", result)
    equal(missing.exists(), False)
    LOCAL.run(*command, "--check", "--in-memory", env=environment())


@case(locked=[".", "lock"])
def either_lock_keeps_brokers_and_checks_apart(t, locked):
    """Release 0.1 locks only the directory. Another NFS client sees only the lock on the file."""
    node = Node(t)
    check = [t.build / "wirehare-ctl", "check_store", node.directory]
    other = os.open(node.directory / locked, os.O_RDONLY)
    t.callback(os.close, other)

    def lock(how):
        try:
            fcntl.flock(other, how | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    equal(lock(fcntl.LOCK_SH), False)
    node.stop("sigterm")
    equal(lock(fcntl.LOCK_SH), True)
    start_fails(t, node.directory, "in use", *REMEDIES)
    LOCAL.run(*check)
    equal(lock(fcntl.LOCK_EX), True)
    equal(LOCAL.attempt(*check).returncode, 75)


@case
def check_needs_neither_a_lock_file_nor_a_writable_directory(t):
    node = Node(t)
    node.stop("sigterm")
    check = [t.build / "wirehare-ctl", "check_store"]
    LOCAL.run(*check, mounts.read_only(t, node.directory))
    (node.directory / "lock").unlink()
    LOCAL.run(*check, node.directory)
    equal((node.directory / "lock").exists(), False)


@case
def threads_take_over_however_io_uring_is_forbidden(t):
    options = ["--data-dir", t.scratch_path("data")]
    filters = [forbidding_io_uring("ENOSYS"), forbidding_io_uring("kill"),
               forbidding_io_uring(calls=["enter"]), forbidding_io_uring(calls=["register"]),
               forbidding_io_uring(calls=[]), None]
    for count, confine in enumerate(filters):
        is_forbidden = count < 4
        report = LOCAL.run(t.build / "wirehare", "doctor", *options, preexec_fn=confine)
        holds(("advice io_uring" if is_forbidden else "ok     io_uring") in report,
              f"a correct report on filter {count}", report)
        broker = t.serve("sockets", *options, preexec_fn=confine)
        channel = t.channel(broker)
        equal(channel.declare("work", durable=True).message_count, count)
        channel.call("confirm.select")
        channel.publish("work", "one more", **PERSISTENT)
        equal(channel.confirms(1), ["ack"])
        equal(broker.process.log().count(THREADS_FALLBACK), int(is_forbidden))
        broker.process.crash()


@case
def path_that_cannot_be_a_directory_is_explained(t):
    file = t.scratch_path("file")
    file.touch()
    start_fails(t, file, file, "Not a directory", "--data-dir")
    start_fails(t, t.scratch / "no" / "parent", "parent first")


@case(mode=["700", "755"])
def directory_of_another_user_is_explained(t, mode):
    require_root("to become another user")
    directory = t.scratch_path("data")
    directory.mkdir()
    directory.chmod(int(mode, 8))
    os.chown(t.scratch, NOBODY, NOBODY)
    program = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
               shutil.copy(t.build / "wirehare", t.scratch)]
    start_fails(t, directory, directory, "Permission denied", "let this user", program=program)


@case
def in_memory_it_warns_once_and_touches_no_disk(t):
    home, port = t.scratch_path("home"), free_port()
    home.mkdir()
    admin = ["--admin-socket", t.scratch_path("sock")]
    process = t.spawn_broker(LOCAL, t.build / "wirehare", *admin, "--listen", f"127.0.0.1:{port}",
                             "--in-memory", cwd=home, env=environment(HOME=str(home)),
                             preexec_fn=forbidding_io_uring("kill"))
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
    process.await_text("data: in memory only\n")
    process.stop()
    equal((process.log().count("survive a restart"), list(home.iterdir())), (1, []))
