"""Real browsers and a TLS proxy, for the tests of the pages."""

import json
import os
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from hosting import client
from servers import eventually, free_port
from websockets.sync.client import connect

PHONE = {"width": 320, "height": 640}


def installed(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on the PATH")
    return path


@contextmanager
def watched(browser, **options):
    """A page on which any script error, blocked resource or outside request fails the test."""
    page, faults = browser.new_page(**options), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    own = ("http://127.0.0.1:", "https://127.0.0.1:", "data:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    try:
        yield page
    finally:
        page.context.close()
    assert not faults


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


class Firefox:
    """One tab, through WebDriver BiDi. Playwright needs commands that Debian's extended-support release lacks."""

    def __init__(self, socket):
        self._socket = socket
        self._send("session.new", capabilities={})
        self._tab = self._send("browsingContext.create", type="tab")["context"]

    def goto(self, url):
        self._send("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def press(self, key):
        keys = {"type": "key", "id": "keys", "actions": [{"type": way, "value": key} for way in ("keyDown", "keyUp")]}
        self._send("input.performActions", context=self._tab, actions=[keys])

    def evaluate(self, script):
        reply = self._send("script.evaluate", expression=script, target={"context": self._tab}, awaitPromise=True)
        return reply["result"].get("value")

    def shows(self, text):
        """Wait for the text, and return all that the page shows."""
        return eventually(lambda: text in (shown := self.evaluate("document.body.innerText")) and shown)

    def _send(self, method, **parameters):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        reply = json.loads(self._socket.recv(60))
        assert reply["type"] == "success", reply
        return reply["result"]


@contextmanager
def firefox(profile):
    port = free_port()
    options = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", str(port)]
    offline = os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    process = subprocess.Popen([installed("firefox-esr", "firefox"), *options], env=offline)
    try:
        with eventually(lambda: connect(f"ws://127.0.0.1:{port}/session", proxy=None), 60, (OSError,)) as socket:
            yield Firefox(socket)
    finally:
        process.terminate()
        process.wait()


@contextmanager
def tls_proxy(folder, target, prefix="/exams/1"):
    """Serves `target` under a prefix of an https `url`. While `status` is set, it answers with that alone."""
    certificate, key = folder / "proxy.crt", folder / "proxy.key"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    proxy = SimpleNamespace(status=None)

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if proxy.status or not self.path.startswith(f"{prefix}/"):
                return self.send_error(proxy.status or 404)
            headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
            reply = upstream.request(self.command, self.path.removeprefix(prefix), content=body, headers=headers)
            self.send_response_only(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(reply.content)

        do_GET = do_POST = forward

        def log_message(self, *_):
            pass

    with client(target) as upstream, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.handle_error = lambda *_: None  # a browser drops connections that it opened in advance
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        proxy.url = f"https://127.0.0.1:{server.server_address[1]}{prefix}"
        try:
            yield proxy
        finally:
            server.shutdown()
