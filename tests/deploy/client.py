"""What the tests of the image and of the proxy share."""

import json
import time
from collections.abc import Callable
from http.client import HTTPConnection, HTTPResponse

# Only a guard against hangs.
PATIENCE_SECONDS = 120

EXAMPLE = {"tokens": [[1, 2, 3, 4]], "masks": {"causal": True}}


def connect(port: int) -> HTTPConnection:
    return HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)


def post(
    connection: HTTPConnection, path: str, body: object, headers: dict[str, str] | None = None
) -> HTTPResponse:
    connection.request("POST", path, json.dumps(body).encode(), headers or {})
    return connection.getresponse()


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
