"""The demo behind ./dev cluster."""

import contextlib
import os
import re
import signal
from pathlib import Path

from checks import equal, holds
from cluster import memory_directory
from fixture import LOCAL, SOURCE, require_root
from harness import case

DEMO = SOURCE / "tests/system/cluster-demo"


def environment(directory):
    return os.environ | {"TMPDIR": str(directory)}


def processes_that_name(directory):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if bytes(directory) in (command := path.read_bytes()):
                found.append(command)
    return found


def require_nothing_left(directory):
    equal(processes_that_name(directory), [])
    equal(list(directory.iterdir()), [])


@case(setup=["sockets", "af_xdp"])
def shows_a_failover_that_loses_nothing(t, setup):
    if setup != "sockets":
        require_root("for network namespaces")
    directory = memory_directory(t)
    output = LOCAL.run(DEMO, t.build, "--setup", setup, env=environment(directory), timeout=300)
    killed, successor = (re.search(pattern, output)[1] for pattern in (
        r"The primary, (\w), is killed", r"Node (\w) took over, and confirmed message"))
    holds(killed != successor, "another primary", output)
    equal(re.findall(r"^Copies +(\d)", output, re.MULTILINE), ["3", "2", "3"])
    confirmed, received, lost = (
        int(count.replace(",", ""))
        for count in re.findall(r"^(?:Confirmed|Received|Lost): +([\d,]*\d)", output, re.MULTILINE))
    holds(received >= confirmed >= 1500 and lost == 0, "every confirmed message", output)
    require_nothing_left(directory)


@case
def cleans_up_after_an_interrupt(t):
    directory = memory_directory(t)
    demo = t.spawn(LOCAL, DEMO, t.build, env=environment(directory),
                   preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    demo.await_text("3. pika publishes")
    holds(processes_that_name(directory), "running nodes", demo.log())
    demo.popen.send_signal(signal.SIGINT)
    equal(demo.popen.wait(60), 128 + signal.SIGINT)
    holds("Traceback" not in demo.log(), "a quiet end", demo.log())
    require_nothing_left(directory)
