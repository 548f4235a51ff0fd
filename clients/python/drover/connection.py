"""The master's HTTP API, with retries."""

from __future__ import annotations

import contextlib
import http.client
import json
import socket
import ssl
import time
import urllib.parse
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
NOT_FOUND, PERMISSION_DENIED, RESOURCE_EXHAUSTED, FAILED_PRECONDITION = 5, 7, 8, 9
UNAVAILABLE, UNAUTHENTICATED = 14, 16
SILENCE = 60.0


class Error(Exception):
    """The master refused, or could not be reached. `code` is gRPC's."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Connection:
    """Each call has a socket of its own, so threads may share this."""

    def __init__(self, urls: Sequence[str], token: str, authority: str, patience: float) -> None:
        self.urls = [urllib.parse.urlsplit(url) for url in urls]
        self.token = token
        self.trust = ssl.create_default_context(cadata=authority or None)
        self.patience = patience

    @contextlib.contextmanager
    def open(
        self, method: str, request: object, timeout: float = SILENCE
    ) -> Iterator[http.client.HTTPResponse]:
        """One try. The request is fields, or an archive's bytes."""
        url = self.urls[0]
        link = (
            http.client.HTTPSConnection(url.netloc, timeout=timeout, context=self.trust)
            if url.scheme == "https"
            else http.client.HTTPConnection(url.netloc, timeout=timeout)
        )
        kind = "octet-stream" if isinstance(request, bytes) else "json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": f"application/{kind}"}
        body = request if isinstance(request, bytes) else json.dumps(request).encode()
        with contextlib.closing(link):
            with _as_unavailable(url.netloc):
                link.request("POST", f"{url.path.rstrip('/')}/v1/{method}", body, headers)
                response = link.getresponse()
                if response.status != 200:
                    raise _refusal(response)
            with _as_unavailable(url.netloc, _BROKEN):
                yield response

    def retry(self, attempt: Callable[[], T]) -> T:
        """Repeats what must be safe to repeat while the master is away or busy."""
        deadline = time.monotonic() + self.patience
        delay = 0.05
        while True:
            try:
                return attempt()
            except Error as error:
                if not _is_passing(error) or time.monotonic() >= deadline:
                    raise
            self._try_another(delay)
            delay = min(2 * delay, 2)

    def call(self, method: str, request: object) -> dict[str, Any]:
        def attempt() -> dict[str, Any]:
            with self.open(method, request) as response:
                return dict(json.load(response))

        return self.retry(attempt)

    def stream(
        self, method: str, request: object, deadline: float = float("inf")
    ) -> Iterator[dict[str, Any]]:
        """Opens it again when it breaks, with the request as it is by then.

        A master that has been reached once is waited for until the deadline, on time.monotonic().
        """
        give_up = time.monotonic() + self.patience
        while True:
            timeout = min(max(deadline - time.monotonic(), 1), SILENCE)
            try:
                with self.open(method, request, timeout) as response:
                    give_up = float("inf")
                    for line in _lines(response):
                        message = json.loads(line)
                        if "error" in message:
                            raise Error(message["error"]["code"], message["error"]["message"])
                        yield message["result"]
                        if time.monotonic() >= deadline + 1:
                            raise TimeoutError
                return
            except Error as error:
                if not _is_passing(error) or time.monotonic() >= give_up:
                    raise
            if time.monotonic() >= deadline:
                raise TimeoutError("it had not finished when the time was up")
            self._try_another(0.25)

    def _try_another(self, delay: float) -> None:
        self.urls = self.urls[1:] + self.urls[:1]
        time.sleep(delay)


# What reading a response may raise, as opposed to a local file.
_BROKEN = (ConnectionError, TimeoutError, socket.timeout, ssl.SSLError, http.client.HTTPException)


@contextlib.contextmanager
def _as_unavailable(
    where: str, kinds: tuple[type[Exception], ...] = (OSError, *_BROKEN)
) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise Error(UNAUTHENTICATED, f"{where} is not trusted: {error.verify_message}") from error
    except kinds as error:
        raise Error(UNAVAILABLE, f"cannot reach {where}: {error!r}") from error


def _lines(response: http.client.HTTPResponse) -> Iterator[bytes]:
    """Iterating over the response would take a stream that breaks off for one that has ended."""
    rest = b""
    while piece := response.read1(1 << 16):
        *lines, rest = (rest + piece).split(b"\n")
        yield from filter(None, lines)


def _is_passing(error: Error) -> bool:
    return error.code in (UNAVAILABLE, RESOURCE_EXHAUSTED)


def _refusal(response: http.client.HTTPResponse) -> Error:
    if response.getheader("content-type") == "application/json":
        error = json.load(response)["error"]
        return Error(error["code"], error["message"])
    # From a load balancer.
    return Error(UNAVAILABLE if response.status >= 502 else 2, f"HTTP {response.status}")
