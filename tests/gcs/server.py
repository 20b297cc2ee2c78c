"""A real GCS emulator on loopback, behind a proxy that can be told to misbehave."""

import contextlib
import http.client
import http.server
import json
import os
import random
import re
import subprocess
import threading
import time
import urllib.parse

from shared.devices import free_port
from shared.storage import files

BUCKET = "gs://bucket"


class _Handler(http.server.BaseHTTPRequestHandler):
    def _serve(self):
        proxy = self.server
        size = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        if len(body) < size:
            return
        request = f"{self.command} {urllib.parse.unquote(self.path)}"
        if name := re.search(rb'"name": "([^"]*)"', body[:1000]):
            request += f" {name[1].decode()}"
        proxy.requests.append(request)
        time.sleep(proxy.latency)
        fault = proxy.fault(request)
        if fault == "drop":
            return
        if isinstance(fault, int):
            self._answer(fault, {}, json.dumps({"error": {"message": "injected"}}).encode())
            return
        status, headers, content = self._forward(body, name)
        if fault == "garble" and content:
            content = bytes([content[0] ^ 1]) + content[1:]
        if fault != "drop answer":
            self._answer(status, headers, content)

    def _forward(self, body, name):
        with self.server.one_at_a_time:
            # The emulator ignores this precondition, and the lease depends on it.
            if "ifGenerationMatch=0" in self.path:
                quoted = urllib.parse.quote(name[1], safe="")
                if self._ask("GET", f"/storage/v1/b/bucket/o/{quoted}", None, {})[0] == 200:
                    return 412, {}, b"{}"
            return self._ask(self.command, self.path, body, dict(self.headers))

    def _ask(self, *request):
        connection = http.client.HTTPConnection("127.0.0.1", self.server.emulator_port)
        with contextlib.closing(connection):
            connection.request(*request)
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()

    def _answer(self, status, headers, content):
        with contextlib.suppress(ConnectionError):
            self.send_response_only(status)
            for header in (headers | {"Content-Length": len(content)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = _serve


class Proxy(http.server.ThreadingHTTPServer):
    """`fault` maps a request to None, an HTTP status, "drop", "drop answer" or "garble"."""

    request_queue_size = 64

    def __init__(self, emulator_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.emulator_port = emulator_port
        self.one_at_a_time = threading.Lock()
        self.heal()

    def heal(self):
        self.requests, self.latency, self.fault = [], 0, lambda request: None

    def fail_at_random(self, share, seed=0):
        draw = random.Random(seed)
        faults = [429, 503, "drop", "drop answer"]
        self.fault = lambda request: draw.choice(faults) if draw.random() < share else None

    def go_down(self, seconds):
        end = time.monotonic() + seconds
        self.fault = lambda request: "drop" if time.monotonic() < end else None


@contextlib.contextmanager
def serving():
    """Points this process, and those that it starts, at a new emulator."""
    port = free_port()
    command = [files.embedded("tests/gcs/emulator"), str(port), "bucket"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as emulator:
        assert emulator.stdout.readline() == b"ready\n"
        with Proxy(port) as proxy:
            threading.Thread(target=proxy.serve_forever, daemon=True).start()
            os.environ["STORAGE_EMULATOR_HOST"] = f"http://127.0.0.1:{proxy.server_port}"
            os.environ["NO_GCE_CHECK"] = "true"
            os.environ["TRAINYARD_BUCKET_PATIENCE"] = "90"
            try:
                yield proxy
            finally:
                proxy.shutdown()
