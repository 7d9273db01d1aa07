"""The AMQP 0-9-1 wire format, with RabbitMQ's extensions and field types."""

import struct
from typing import Any, NamedTuple

PROTOCOL_HEADER = b"AMQP\x00\x00\x09\x01"
METHOD, HEADER, BODY, HEARTBEAT = 1, 2, 3, 8
FRAME_END = 0xCE
FRAME_OVERHEAD = 8
BASIC_CLASS = 60

REPLY_CODES = {
    "NO_ROUTE": 312,
    "ACCESS_REFUSED": 403,
    "NOT_FOUND": 404,
    "RESOURCE_LOCKED": 405,
    "PRECONDITION_FAILED": 406,
    "FRAME_ERROR": 501,
    "COMMAND_INVALID": 503,
    "CHANNEL_ERROR": 504,
    "UNEXPECTED_FRAME": 505,
    "RESOURCE_ERROR": 506,
    "NOT_ALLOWED": 530,
    "NOT_IMPLEMENTED": 540,
}

_CLOSE = "reply_code:short reply_text:shortstr class_id:short method_id:short"
_TUNE = "channel_max:short frame_max:long heartbeat:short"
_QUEUE = "ticket:short queue:shortstr"
_EXCHANGE = "ticket:short exchange:shortstr"
_ROUTE = "exchange:shortstr routing_key:shortstr"
_EXCHANGE_BINDING = ("ticket:short destination:shortstr source:shortstr routing_key:shortstr"
                     " no_wait:bit arguments:table")

# name: (class id, method id, fields)
METHODS = {
    "connection.start": (10, 10, "version_major:octet version_minor:octet server_properties:table"
                                 " mechanisms:longstr locales:longstr"),
    "connection.start-ok": (10, 11, "client_properties:table mechanism:shortstr response:longstr"
                                    " locale:shortstr"),
    "connection.tune": (10, 30, _TUNE),
    "connection.tune-ok": (10, 31, _TUNE),
    "connection.open": (10, 40, "virtual_host:shortstr capabilities:shortstr insist:bit"),
    "connection.open-ok": (10, 41, "known_hosts:shortstr"),
    "connection.close": (10, 50, _CLOSE),
    "connection.close-ok": (10, 51, ""),
    "connection.blocked": (10, 60, "reason:shortstr"),
    "connection.unblocked": (10, 61, ""),
    "channel.open": (20, 10, "out_of_band:shortstr"),
    "channel.open-ok": (20, 11, "channel_id:longstr"),
    "channel.flow": (20, 20, "active:bit"),
    "channel.flow-ok": (20, 21, "active:bit"),
    "channel.close": (20, 40, _CLOSE),
    "channel.close-ok": (20, 41, ""),
    "exchange.declare": (40, 10,
                         f"{_EXCHANGE} type:shortstr passive:bit durable:bit auto_delete:bit"
                         " internal:bit no_wait:bit arguments:table"),
    "exchange.declare-ok": (40, 11, ""),
    "exchange.delete": (40, 20, f"{_EXCHANGE} if_unused:bit no_wait:bit"),
    "exchange.delete-ok": (40, 21, ""),
    "exchange.bind": (40, 30, _EXCHANGE_BINDING),
    "exchange.bind-ok": (40, 31, ""),
    "exchange.unbind": (40, 40, _EXCHANGE_BINDING),
    "exchange.unbind-ok": (40, 51, ""),
    "queue.declare": (50, 10, f"{_QUEUE} passive:bit durable:bit exclusive:bit auto_delete:bit"
                      " no_wait:bit arguments:table"),
    "queue.declare-ok": (50, 11, "queue:shortstr message_count:long consumer_count:long"),
    "queue.bind": (50, 20, f"{_QUEUE} {_ROUTE} no_wait:bit arguments:table"),
    "queue.bind-ok": (50, 21, ""),
    "queue.purge": (50, 30, f"{_QUEUE} no_wait:bit"),
    "queue.purge-ok": (50, 31, "message_count:long"),
    "queue.delete": (50, 40, f"{_QUEUE} if_unused:bit if_empty:bit no_wait:bit"),
    "queue.delete-ok": (50, 41, "message_count:long"),
    "queue.unbind": (50, 50, f"{_QUEUE} {_ROUTE} arguments:table"),
    "queue.unbind-ok": (50, 51, ""),
    "basic.qos": (60, 10, "prefetch_size:long prefetch_count:short is_global:bit"),
    "basic.qos-ok": (60, 11, ""),
    "basic.consume": (60, 20,
                      f"{_QUEUE} consumer_tag:shortstr no_local:bit no_ack:bit exclusive:bit"
                      " no_wait:bit arguments:table"),
    "basic.consume-ok": (60, 21, "consumer_tag:shortstr"),
    "basic.cancel": (60, 30, "consumer_tag:shortstr no_wait:bit"),
    "basic.cancel-ok": (60, 31, "consumer_tag:shortstr"),
    "basic.publish": (60, 40, f"ticket:short {_ROUTE} mandatory:bit immediate:bit"),
    "basic.return": (60, 50, f"reply_code:short reply_text:shortstr {_ROUTE}"),
    "basic.deliver": (60, 60,
                      f"consumer_tag:shortstr delivery_tag:longlong redelivered:bit {_ROUTE}"),
    "basic.get": (60, 70, f"{_QUEUE} no_ack:bit"),
    "basic.get-ok": (60, 71, f"delivery_tag:longlong redelivered:bit {_ROUTE} message_count:long"),
    "basic.get-empty": (60, 72, "cluster_id:shortstr"),
    "basic.ack": (60, 80, "delivery_tag:longlong multiple:bit"),
    "basic.reject": (60, 90, "delivery_tag:longlong requeue:bit"),
    "basic.recover": (60, 110, "requeue:bit"),
    "basic.recover-ok": (60, 111, ""),
    "basic.nack": (60, 120, "delivery_tag:longlong multiple:bit requeue:bit"),
    "confirm.select": (85, 10, "no_wait:bit"),
    "confirm.select-ok": (85, 11, ""),
    "tx.select": (90, 10, ""),
    "tx.select-ok": (90, 11, ""),
    "tx.commit": (90, 20, ""),
    "tx.commit-ok": (90, 21, ""),
    "tx.rollback": (90, 30, ""),
    "tx.rollback-ok": (90, 31, ""),
}
CARRY_CONTENT = {"basic.return", "basic.deliver", "basic.get-ok"}

# In the order of their flags, from bit 15 down.
PROPERTIES = {
    "content_type": "shortstr",
    "content_encoding": "shortstr",
    "headers": "table",
    "delivery_mode": "octet",
    "priority": "octet",
    "correlation_id": "shortstr",
    "reply_to": "shortstr",
    "expiration": "shortstr",
    "message_id": "shortstr",
    "timestamp": "longlong",
    "type": "shortstr",
    "user_id": "shortstr",
    "app_id": "shortstr",
    "cluster_id": "shortstr",
}

_NAMES = {spec[:2]: name for name, spec in METHODS.items()}
_FIELDS = {name: dict(field.split(":") for field in spec[2].split())
           for name, spec in METHODS.items()}
_INTEGERS = {"octet": ">B", "short": ">H", "long": ">I", "longlong": ">Q"}
_EMPTY = {"shortstr": "", "longstr": "", "table": {}}
_SCALARS = {"t": ">?", "b": ">b", "B": ">B", "s": ">h", "u": ">H", "I": ">i", "i": ">I",
            "l": ">q", "f": ">f", "d": ">d", "T": ">Q"}
_KINDS = {bool: "t", int: "I", float: "d", str: "S", bytes: "x", list: "A", dict: "F",
          type(None): "V"}


class Malformed(Exception):
    """Bytes that are not valid AMQP."""


class Typed(NamedTuple):
    """A field value with an explicit type letter. A decimal ("D") is (scale, digits)."""

    kind: str
    value: Any


class Table(dict):
    """A received field table: plain values, with each one's type letter in `kinds`."""

    def __init__(self):
        super().__init__()
        self.kinds = {}

    def typed(self):
        return {key: Typed(self.kinds[key], value) for key, value in self.items()}


class Method:
    """A received method. Its fields, and any content's `properties` and `body`, are attributes."""

    def __init__(self, name, fields):
        self.name, self.fields = name, fields
        self.properties, self.body = {}, b""
        vars(self).update(fields)

    @property
    def text(self):
        return self.body.decode(errors="replace")

    @property
    def headers(self):
        return self.properties.get("headers", Table())

    def __repr__(self):
        parts = [f"{key}={value!r}" for key, value in self.fields.items()]
        if self.name in CARRY_CONTENT:
            parts.append(f"body={bytes(self.body[:40])!r}")
        return f"{self.name}({', '.join(parts)})"


def to_bytes(value):
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def table_entries(table):
    """A field table without its length prefix."""
    return b"".join(_encode("shortstr", key) + _encode_field(value) for key, value in table.items())


def _encode(domain, value):
    if domain in _INTEGERS:
        return struct.pack(_INTEGERS[domain], value)
    data = table_entries(value) if domain == "table" else to_bytes(value)
    return struct.pack(">B" if domain == "shortstr" else ">I", len(data)) + data


def _encode_field(field):
    kind, value = field if isinstance(field, Typed) else (_KINDS[type(field)], field)
    if kind in _SCALARS:
        data = struct.pack(_SCALARS[kind], value)
    elif kind == "D":
        data = struct.pack(">BI", *value)
    elif kind == "A":
        data = _encode("longstr", b"".join(map(_encode_field, value)))
    elif kind == "V":
        data = b""
    else:
        data = _encode("table" if kind == "F" else "longstr", value)
    return kind.encode() + data


def frame(kind, channel, payload=b"", end=FRAME_END):
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + bytes([end])


def method_payload(name, **fields):
    """Fields that are left out are zero, false or empty."""
    payload, bit = bytearray(struct.pack(">HH", *METHODS[name][:2])), 0
    for field, domain in _FIELDS[name].items():
        value = fields.pop(field, _EMPTY.get(domain, 0))
        if domain == "bit":
            if bit == 0:
                payload.append(0)
            payload[-1] |= bool(value) << bit
            bit += 1
        else:
            payload += _encode(domain, value)
            bit = 0
    if fields:
        raise TypeError(f"{name} has no field {', '.join(fields)}")
    return bytes(payload)


def method_frame(channel, name, **fields):
    return frame(METHOD, channel, method_payload(name, **fields))


def header_frame(channel, body_size, class_id=BASIC_CLASS, **properties):
    flags, values = 0, b""
    for index, (name, domain) in enumerate(PROPERTIES.items()):
        if name in properties:
            flags |= 0x8000 >> index
            values += _encode(domain, properties.pop(name))
    if properties:
        raise TypeError(f"no such property: {', '.join(properties)}")
    return frame(HEADER, channel, struct.pack(">HHQH", class_id, 0, body_size, flags) + values)


class _Reader:
    def __init__(self, data):
        self.data, self.at = data, 0

    def left(self):
        return len(self.data) - self.at

    def take(self, size):
        if size > self.left():
            raise Malformed(f"{size} bytes needed where {self.left()} are left")
        self.at += size
        return self.data[self.at - size:self.at]

    def unpack(self, layout):
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def sized(self, length="long"):
        return self.take(self.read(length))

    def read(self, domain):
        if domain in _INTEGERS:
            return self.unpack(_INTEGERS[domain])[0]
        if domain == "table":
            entries, table = _Reader(self.sized()), Table()
            while entries.left():
                key = entries.read("shortstr")
                if key in table:
                    raise Malformed(f"a table that has the key {key!r} twice")
                table.kinds[key], table[key] = entries.field()
            return table
        text = self.sized("octet" if domain == "shortstr" else "long")
        return text.decode(errors="surrogateescape")

    def field(self):
        kind = chr(self.read("octet"))
        if kind in _SCALARS:
            return kind, self.unpack(_SCALARS[kind])[0]
        if kind in "SF":
            return kind, self.read("longstr" if kind == "S" else "table")
        if kind == "D":
            return kind, self.unpack(">BI")
        if kind == "x":
            return kind, self.sized()
        if kind == "V":
            return kind, None
        if kind == "A":
            items, values = _Reader(self.sized()), []
            while items.left():
                values.append(items.field()[1])
            return kind, values
        raise Malformed(f"the unknown field type {kind!r}")

    def finish(self, what):
        if self.left():
            raise Malformed(f"{self.left()} stray bytes after {what}")


def parse_method(payload):
    reader = _Reader(payload)
    ids = reader.unpack(">HH")
    if ids not in _NAMES:
        raise Malformed(f"the unknown method {ids}")
    name, fields, bit, bits = _NAMES[ids], {}, 0, 0
    for field, domain in _FIELDS[name].items():
        if domain == "bit":
            if bit == 0:
                bits = reader.read("octet")
            fields[field] = bool(bits >> bit & 1)
            bit += 1
        else:
            fields[field] = reader.read(domain)
            bit = 0
    reader.finish(name)
    return Method(name, fields)


def parse_header(payload):
    """Returns the body size and the properties that are present."""
    reader = _Reader(payload)
    class_id, weight, body_size, flags = reader.unpack(">HHQH")
    if (class_id, weight) != (BASIC_CLASS, 0):
        raise Malformed(f"a content header of class {class_id} and weight {weight}")
    properties = {name: reader.read(domain)
                  for index, (name, domain) in enumerate(PROPERTIES.items())
                  if flags & 0x8000 >> index}
    reader.finish("a content header")
    return body_size, properties
