"""delete_vhost, when its own first write is the one at which the disk fails."""

import resource

from admin import fails
from api_client import serve_api
from checks import equal
from fixture import wait_for
from harness import case


@case
def deletion_gives_up_and_can_be_repeated(t):
    directory = t.scratch_path("data")
    broker, api = serve_api(t, "--data-dir", directory)
    api.create("queues/%2F/work", {"durable": True})
    api.create("exchanges/%2F/later", {"type": "x-delayed-message", "durable": True,
                                       "arguments": {"x-delayed-type": "direct"}})
    # A new store writes by itself at first: it preallocates segments, and after a second it makes a
    # checkpoint. One of those writes must not be the first to fail.
    wait_for("the first checkpoint", lambda: b"guest" in (directory / "checkpoint").read_bytes())
    pid = broker.process.popen.pid
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, usual[1]))
    fails(broker, 69, "Delete it again", "delete_vhost", "/")
    equal(broker.rows("list_vhosts", "name"), [{"name": "/"}])
    equal({"name": "later"} in broker.rows("list_exchanges", "name"), False)

    resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    wait_for("the disk to work", lambda: broker.status()["disk_failing"], False)
    broker.ctl("delete_vhost", "/")
    equal(broker.rows("list_vhosts", "name"), [])
