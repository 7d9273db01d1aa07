"""Publishers that go on until the broker blocks them for lack of memory or disk space."""

from checks import Deadline, holds

BODY_BYTES = 60_000
PUBLISHED_BYTES_MAX = 64 << 20


def publish_until_blocked(channel, queue, **properties):
    """Returns the number of messages sent, and the connection.blocked. The channel must be in
    confirm mode.

    Each publish waits for its confirm, so that the blocked one still fits in the socket's buffer.
    """
    connection, sent = channel.connection, 0
    while not connection.inbox:
        holds(sent * BODY_BYTES < PUBLISHED_BYTES_MAX, "connection.blocked", f"{sent} messages")
        channel.inbox.clear()
        channel.publish(queue, str(sent).ljust(BODY_BYTES), **properties)
        sent += 1
        deadline = Deadline()
        while not (channel.inbox or connection.inbox):
            holds(connection.read(deadline) and not connection.at_end,
                  "a confirm or connection.blocked", "neither")
    return sent, connection.expect("connection.blocked")


def start_filling(t, broker):
    """Returns a process that publishes 100 MB to the queue "flood"."""
    return t.spawn(broker.client, t.build / "wirehare-perf", "--uri", broker.uri(), "--only",
                   "publish", "--queue", "flood", "-s", 100_000, "-C", 1000, "-c", 10, "--sleep")
