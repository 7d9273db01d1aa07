"""Helpers for the cases of streams."""

from fixture import wait_for

STREAM = {"x-queue-type": "stream"}


def declare_stream(channel, name="log", arguments=None):
    channel.declare(name, STREAM | (arguments or {}), durable=True)


def read(channel, start="first", name=None, queue="log", prefetch=1000):
    """Starts a consumer on the channel, and returns the channel."""
    arguments = {"x-stream-offset": start} | ({"x-stream-consumer-name": name} if name else {})
    channel.qos(prefetch)
    channel.consume(queue, consumer_tag="reader", arguments=arguments)
    return channel


def take(channel, count):
    """Receives and acks that many messages."""
    messages = []
    while len(messages) < count:
        messages.append(channel.delivery())
        if len(messages) % 100 == 0 or len(messages) == count:
            channel.ack(messages[-1].delivery_tag, multiple=True)
    return messages


def entries(messages):
    """The offset and the first word of each."""
    return [(each.headers["x-stream-offset"], each.text.partition(" ")[0]) for each in messages]


def in_order(*span):
    """What `entries` gives for messages whose bodies start with their offsets."""
    return [(offset, str(offset)) for offset in range(*span)]


def padded(size, *span):
    return [f"{number} ".ljust(size, "x") for number in range(*span)]


def await_positions(broker, *columns, **expected):
    """`expected` has the values of the columns for each name."""
    wait_for("the positions",
             lambda: {row["name"]: tuple(row[column] for column in columns)
                      for row in broker.rows("list_stream_positions", "name", *columns)}, expected)
