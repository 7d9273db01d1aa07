"""A headless Chromium with one tab, driven over the DevTools protocol on a pair of pipes."""

import itertools
import json
import os
import select
import shutil
import signal
from contextlib import suppress

from rig import LOCAL, PATIENCE_SECONDS, RigError, wait_for

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-extensions",
         "--disable-crash-reporter", "--disable-dev-shm-usage", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe"]
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowRight": 39,
             "ArrowDown": 40, "/": 191}


class Browser:
    def __init__(self, rig):
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        if program is None:
            raise RigError("there is no chromium on PATH")
        its_input, self._output = os.pipe()
        self._input, its_output = os.pipe()
        rig.callback(os.close, self._input)
        rig.callback(os.close, self._output)
        home = rig.scratch_path("chromium")
        home.mkdir()
        # Chromium expects the pipes as descriptors 3 and 4. It has no sandbox for root.
        self._process = rig.spawn(
            LOCAL, "bash", "-c", f'exec "$@" 3<&{its_input} 4>&{its_output}', "bash", program,
            *FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else []), f"--user-data-dir={home}",
            "about:blank", pass_fds=(its_input, its_output),
            env=os.environ | {"HOME": str(home), "TMPDIR": str(home)})
        rig.callback(self._end)
        os.close(its_input)
        os.close(its_output)
        self._serial, self._unread, self._events, self._session = itertools.count(1), b"", [], {}
        self.tab = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=self.tab, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def _end(self):
        """Its helpers too, which would otherwise write to a directory that is being removed."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.popen.pid, signal.SIGKILL)

    def _receive(self):
        while b"\0" not in self._unread:
            is_readable = select.select([self._input], [], [], PATIENCE_SECONDS)[0]
            if not (more := is_readable and os.read(self._input, 1 << 20)):
                raise self._process.failure("stopped answering")
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def call(self, method, **parameters):
        command = {"id": next(self._serial), "method": method, "params": parameters}
        os.write(self._output, json.dumps(command | self._session).encode() + b"\0")
        while (message := self._receive()).get("id") != command["id"]:
            self._events.append(message)
        if "error" in message:
            raise RigError(f"{method}: {message['error']}")
        return message["result"]

    def _heard(self, method):
        self.evaluate("0")  # Events that came before its answer have then been read.
        return [event["params"] for event in self._events if event.get("method") == method]

    def requests(self):
        return [each["request"]["url"] for each in self._heard("Network.requestWillBeSent")]

    def complaints(self):
        """Exceptions, console messages, refusals by the security policy, and failed requests."""
        return (self._heard("Runtime.exceptionThrown") + self._heard("Runtime.consoleAPICalled")
                + [each for each in self._heard("Log.entryAdded")
                   if each["entry"]["level"] in ("warning", "error")])

    def visit(self, url):
        loads = len(self._heard("Page.loadEventFired"))
        self.call("Page.navigate", url=url)
        wait_for(f"the loading of {url}", lambda: len(self._heard("Page.loadEventFired")) > loads)

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        if "exceptionDetails" in answer:
            raise RigError(f"{expression}: {answer['exceptionDetails']}")
        return answer["result"].get("value")

    def each(self, selector, expression):
        """The expression's value, with `node` as each visible element that matches."""
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             f".filter((node) => node.checkVisibility())"
                             f".map((node) => {expression})")

    def texts(self, selector):
        return self.each(selector, "node.textContent")

    def await_texts(self, selector, expected):
        wait_for(selector, lambda: self.texts(selector), expected)

    def click(self, selector):
        x, y = self.each(selector, "(({ x, y, width, height }) => [x + width / 2, y + height / 2])"
                                   "(node.getBoundingClientRect())")[0]
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def press(self, *keys):
        for key, kind in itertools.product(keys, ("keyDown", "keyUp")):
            self.call("Input.dispatchKeyEvent", type=kind, key=key,
                      windowsVirtualKeyCode=KEY_CODES[key], text="\r" if key == "Enter" else "")

    def type(self, text):
        self.call("Input.insertText", text=text)

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def prefer(self, scheme):
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])
