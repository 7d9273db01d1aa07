"""The console's message browser and routing view, in a real browser."""

from admin import publish_confirmed
from api_client import Api
from browser import Browser
from checks import equal
from harness import case, dead_letter_to, numbered
from monitored_broker import MonitoredBroker

MARKUP = "<img src=x onerror=alert(1)>"
ORDER = '{"id":12345678901234567890,"price":1.10,"tags":[],"to":{"name":"' + MARKUP + '"}}'
LAID_OUT = ('{\n  "id": 12345678901234567890,\n  "price": 1.10,\n  "tags": [],\n  "to": {\n'
            '    "name": "' + MARKUP + '"\n  }\n}')
PREVIEWS = ".message-list .preview"


def fill_dead_letter_queue(api, channel):
    channel.declare("orders", dead_letter_to("dead"))
    channel.declare("dead")
    channel.bind("orders", "amq.topic", "order.*.eu")
    api.post("exchanges/%2F/amq.topic/publish", {
        "routing_key": "order.new.eu", "payload": ORDER, "payload_encoding": "string",
        "properties": {"content_type": "application/json", "headers": {MARKUP: 2**62 + 1}}})
    publish_confirmed(channel, "orders", [b"\x00\xff<b>", "long " * 1000, *numbered(57)])
    channel.nack(channel.hold("orders", 60)[-1].delivery_tag, requeue=False, multiple=True)
    channel.await_ready("dead", 60)


def check_reading(browser):
    browser.await_text(".messages .note", "Its dead letters go through the default exchange to")
    browser.click_text("dead", within=".messages")
    browser.await_text(".message-tools", "50 of 60")
    for at in (1, 2, 3):
        browser.click(f".message-list li:nth-child({at}) summary")
        # The details are drawn a moment later, which moves the next summary from under a click.
        browser.await_text(f".message-list li:nth-child({at}) .body", "")
    browser.await_texts(".message-list li:nth-child(1) .body", [LAID_OUT])
    browser.await_text(".message-list li:nth-child(1) .facts", f"{MARKUP}{2**62 + 1}")
    browser.await_text(".message-list li:nth-child(1) td", "order.new.eu")
    browser.await_text(".message-list li:nth-child(2) .body", "00 ff 3c 62 3e")
    browser.click_text("Show more")
    browser.await_texts(".message-list li:nth-child(3) .body", ["long " * 1000])
    equal(browser.each("img[src=x]", "1"), [])
    browser.resize(320, 700)
    equal(browser.overflows(), [])
    browser.resize(1280, 800)


def check_acting(browser, channel):
    browser.click_text("Next")
    browser.await_texts(PREVIEWS, numbered(47, 57))
    browser.fill("Choose message 2", True)
    browser.click_text("Delete chosen")
    browser.click_text("Delete", within="dialog")
    browser.await_texts(".messages .good", ["1 message deleted."])
    browser.await_texts(PREVIEWS, ["47", *numbered(49, 57)])
    channel.hold("dead", 51)
    browser.fill("All on this page", True)
    browser.click_text("Replay chosen")
    browser.click_text("Replay", within="dialog")
    browser.await_texts(".messages [role=status] p", ["1 message left alone: a consumer holds it.",
                                                      "8 messages replayed to orders."])
    equal(channel.contents("orders"), numbered(49, 57))
    browser.click_text("Unacknowledged", within=".messages")
    browser.await_text(".message-tools", "50 of 51")
    equal(browser.each(".message-list input", "1"), [])


def check_routing(browser):
    browser.go("#/routing?vhost=%2F&exchange=amq.topic&key=order.new")
    browser.await_texts(".verdict", ["It would reach no queue."])
    equal(browser.texts(".route td"), ["order.*.eu", "orders", "the key differs by 1 word"])
    browser.fill("Routing key", "order.new.eu")
    browser.press("Enter")
    browser.await_texts(".verdict", ["It would reach 1 queue."])
    equal(browser.texts(".route :is(a, code)"), ["amq.topic", "order.*.eu", "orders"])
    equal(browser.address(), "#/routing?vhost=%2F&exchange=amq.topic&key=order.new.eu")
    browser.resize(320, 700)
    equal(browser.overflows(), [])


@case
def browses_replays_and_routes(t):
    monitored = MonitoredBroker(t, "af_packet")
    api, channel = Api(monitored.port, host=monitored.host), t.channel(monitored.broker)
    browser = Browser(t, host=monitored.host)
    fill_dead_letter_queue(api, channel)
    browser.resize(1280, 800)
    browser.log_in(api.port, at="#/queues/%2F/orders?tab=messages&state=dead")
    check_reading(browser)
    check_acting(browser, channel)
    check_routing(browser)
    equal(browser.errors(), [])
