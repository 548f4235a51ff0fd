"""A small HTTP client and server, for loopback."""

import http.client
import json
import threading
import urllib.parse
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)

    def json(self):
        return json.loads(self.body)


def as_json(value):
    return Answer(200, json.dumps(value).encode(), {"content-type": "application/json"})


def form_of(text):
    return dict(urllib.parse.parse_qsl(text, keep_blank_values=True))


def fetch(url, method="GET", body=None, tls=None, **headers):
    """Follows no redirect. The answer's headers are in lower case."""
    parts = urllib.parse.urlsplit(url)
    if tls:
        connection = http.client.HTTPSConnection(parts.netloc, timeout=60, context=tls)
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    try:
        connection.request(method, url.split(parts.netloc, 1)[1], body, headers)
        found = connection.getresponse()
        return Answer(found.status, found.read(), {k.lower(): v for k, v in found.getheaders()})
    finally:
        connection.close()


class Server(ThreadingHTTPServer):
    """Gives each request, with its `body`, `route` and `query`, to `answer`."""

    def __init__(self, answer=None):
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
                self.route, _, query = self.path.partition("?")
                self.query = form_of(query)
                given = self.server.answer(self)
                self.send_response(given.status)
                for name, value in (given.headers | {"content-length": len(given.body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(given.body)

            do_HEAD = do_POST = do_PUT = do_DELETE = do_GET

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        if answer:
            self.answer = answer
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
