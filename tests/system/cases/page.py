"""The web UI in a real browser. One case has all browser checks, as a browser is slow to start."""

import json

from browser import Browser
from checks import equal, holds
from fixture import MULTICORE, wait_for
from harness import case
from monitored_broker import ODD_NAMES, MonitoredBroker
from publishers import start_filling

ROWS = "[role=rowgroup] .row"
NAMES = f"{ROWS} > :first-child"
CHOSEN = f"{ROWS}[aria-selected=true] > :first-child"
MARKUP = "</div><script>alert(1)</script>\n"
MANY = 10_000


def cells(browser):
    return browser.each(ROWS, "[...node.children].map((cell) => cell.textContent)")


def check_queue_details(t, monitored, browser):
    worker = t.channel(monitored.broker, client_properties={"connection_name": MARKUP + "\udcff"})
    worker.declare("work", {"x-max-length": 99, "note": "<b>\u202e\udcff"})
    worker.publish_all("work", ["job"] * 5)
    worker.qos(5)
    worker.consume("work", consumer_tag=MARKUP)
    worker.deliveries(5)
    worker.publish_all("work", ["job"] * 7)
    peer = "{}:{}".format(*worker.connection.socket.getsockname())
    markup = MARKUP.replace("\n", "\\x0a")

    wait_for("the queue's row", lambda: [row[:4] for row in cells(browser)],
             [["work", "/", "7", "5"]])
    equal(browser.texts("#all-ready b, #all-unacked b"), ["7", "5"])
    browser.click(ROWS)
    browser.await_texts("#holders span", [markup, "5 of 5", f"guest · {peer} · channel 1"])
    equal(browser.texts("#detail-traits li")[-2:], ["x-max-length: 99", "note: <b>\\u{202e}\ufffd"])
    wait_for("a finding", lambda: [text[:22] for text in browser.texts("#findings p:first-child")],
             ["7 messages are waiting"])
    holds("</div><script>" in browser.texts("#findings p")[0], "the consumer's tag as text",
          browser.texts("#findings p"))
    worker.ack(3, multiple=True)
    browser.await_texts("#queue-ready b", ["4"])
    [line] = browser.each("#queue-ready .line", "node.getAttribute('d')")
    holds(line.endswith("L1000,429h0") and ",0L" in line, "a line from 7 down to 4 of 7", line)
    wait_for("the histograms", lambda: [text.split(",")[0] for text in
                                        browser.texts("#timings .quiet")], ["8 so far", "3 so far"])

    def work_shows():
        worker.publish("work", "job")
        worker.ack(worker.delivery().delivery_tag)
        return "0" not in browser.texts("#queue-rates b")

    wait_for("all three rates", work_shows)
    wait_for("each core's load", lambda: sum(
        text.endswith("%") for text in browser.texts(".gauge > :nth-child(2)")), 4)

    browser.click("#tab-consumers")
    wait_for("the consumer's row", lambda: cells(browser),
             [[markup, "work", "/", peer, "guest", "5", "5", ""]])
    browser.press("ArrowRight")
    wait_for("the connection's row", lambda: [row[:5] for row in cells(browser)],
             [[peer, markup + "\\xff", "guest", "/", "running"]])
    browser.press("ArrowRight")
    worker.delete("work")
    browser.await_texts("#detail-gone", ["This queue is gone."])
    return worker


def check_odd_names(channel, browser):
    for count, (name, _, _) in enumerate(ODD_NAMES):
        channel.declare(name, {"number": count})
        channel.publish_all(name, ["x"] * (len(ODD_NAMES) - count))
    browser.await_texts(NAMES, [shown for _, _, shown in ODD_NAMES])
    browser.press("Tab", "Tab")  # past the filter
    for count, (_, _, shown) in enumerate(ODD_NAMES):
        browser.press("ArrowDown")
        equal(browser.texts("#detail-name"), [shown])
        # This requires the broker to find the queue by the name that the page has for it.
        browser.await_texts("#detail-traits li:last-child", [f"number: {count}"])
    equal(browser.each("main img, main script, #detail-traits b", "node.outerHTML"), [])
    browser.press("Escape")
    equal(browser.texts("#detail"), [])


def check_theme_and_layout(browser):
    def brightness():
        colour = browser.evaluate("getComputedStyle(document.body).backgroundColor")
        return sum(json.loads(f"[{colour[4:-1]}]")) / 3

    browser.set_color_scheme("dark")
    holds(brightness() < 50, "a dark page", brightness())
    browser.set_color_scheme("light")
    holds(brightness() > 200, "a light page", brightness())
    browser.resize(360, 700)
    equal(browser.each("html, .grid", "node.scrollWidth - node.clientWidth"), [0, 0])
    browser.resize(1280, 720)


def check_many_queues(channel, browser):
    with channel.connection.batch():
        for number in range(MANY):
            channel.send("queue.declare", queue=f"q-{number}", arguments={}, no_wait=True)
    browser.await_texts("#tab-queues span", [f"{MANY + len(ODD_NAMES):,}"])
    browser.press("End")
    equal(browser.texts(CHOSEN), [f"q-{MANY - 1}"])
    size = browser.evaluate("document.querySelectorAll('*').length")
    holds(size < 1500, "a small document", size)
    browser.press("/")
    browser.type("Q-777")
    equal(browser.texts("#matches"), ["11 found"])
    browser.click(".head button")
    browser.click(".head button")
    equal(browser.texts(NAMES), [*(f"q-777{digit}" for digit in range(9, -1, -1)), "q-777"])


def check_no_polling_while_hidden(browser):
    browser.evaluate("""window.asked = [];
        const realFetch = fetch;
        window.fetch = (...words) => (asked.push(document.hidden), realFetch(...words));""")
    other = browser.call("Target.createTarget", url="about:blank")["targetId"]
    wait_for("the tab to be hidden", lambda: browser.evaluate("document.hidden"))
    # The page's own timer is set for a second at most, so it fires before this one.
    browser.evaluate("new Promise((done) => setTimeout(done, 1500))")
    before = browser.evaluate("asked.length")
    browser.call("Target.closeTarget", targetId=other)
    browser.call("Page.bringToFront")
    wait_for("a request once it is shown", lambda: browser.evaluate("asked.length") > before)
    equal(set(browser.evaluate("asked")), {False})


def check_alarm(t, monitored, browser):
    equal(browser.texts(".alert"), [])
    flood = start_filling(t, monitored.broker)
    wait_for("the alarm", lambda: "Memory alarm" in "".join(browser.texts("#alarms")))
    flood.kill()


@case
def shows_the_broker_in_a_browser(t):
    monitored = MonitoredBroker(t, MULTICORE, "--memory", "64M")
    browser = Browser(t)
    browser.resize(1280, 720)
    browser.visit(f"http://guest:guest@127.0.0.1:{monitored.port}/")
    browser.await_texts(".grid .note", ["There are no queues."])
    channel = check_queue_details(t, monitored, browser)
    check_odd_names(channel, browser)
    check_theme_and_layout(browser)
    check_no_polling_while_hidden(browser)
    check_many_queues(channel, browser)
    check_alarm(t, monitored, browser)
    equal(browser.errors(), [])
    equal({url.split("/")[2].removeprefix("guest:guest@") for url in browser.requests()},
          {f"127.0.0.1:{monitored.port}"})

    channel.connection.close()
    monitored.broker.process.stop()
    wait_for("the error", lambda: "cannot be reached" in "".join(browser.texts("#trouble")))
    t.serve("sockets", "--http", f"127.0.0.1:{monitored.port}")
    browser.await_texts("#pulse, .alert, #tab-queues span", ["Live", "0"])


@case
def tells_each_user_only_what_is_theirs(t):
    monitored = MonitoredBroker(t, "sockets")
    channels = {"ours": t.channel(monitored.broker), "hers": monitored.add_tenant("ann")}
    for queue, channel in channels.items():
        channel.declare(queue)
        channel.consume(queue)

    def data(user, query):
        status, _, body = monitored.get(f"/page/data?{query}", user)
        equal(status, 200)
        return json.loads(body)

    def seen(user):
        answer = data(user, "view=consumers&vhost=%2F&queue=ours") | data(user, "view=connections")
        return {key: sorted(row[0] for row in part["rows"]) for key, part in answer.items()
                if key not in ("user", "status", "explanation")} | {
                    "load": "threads" in answer["status"], "explained": "explanation" in answer}

    equal(seen("ann"), {"queues": ["ann"], "consumers": ["ann"], "connections": ["ann"],
                        "selected": [], "holders": [], "load": False, "explained": False})
    monitored.broker.ctl("set_user_tags", "ann", "monitoring")
    everything = {"queues": ["/", "ann"], "consumers": ["/", "ann"], "selected": ["/"],
                  "connections": ["ann", "guest"], "holders": ["/"], "load": True,
                  "explained": True}
    wait_for("what a monitor sees", lambda: seen("ann"), everything)
    equal(seen("guest"), everything)

    for query in ("vhost=none&queue=ours", "vhost=%2F&queue=", "vhost=%2F&queue=ours%00",
                  "vhost=%ff%00&queue=%ff"):
        answer = data("guest", query)
        equal((query, answer["selected"]["rows"], answer["holders"]["rows"]), (query, [], []))
    equal(monitored.get(f"/page/data?vhost=%2F&queue={'o' * 300}", "guest")[0], 400)
    for route in ("/", "/page/main.js", "/page/data"):
        equal((route, monitored.get(route)[0]), (route, 401))
    for route in ("/page", "/page/embed", "/page/..%2fpage.c", "/page/main.js/x"):
        equal((route, monitored.get(route, "guest")[0]), (route, 404))
