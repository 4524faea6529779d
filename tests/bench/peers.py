"""Peers that are servers in processes of their own."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tests.parity.server import START_SECONDS, Server, running


@contextmanager
def peer_server(command: list[str], path: str, request: dict[str, Any]) -> Iterator[Server]:
    """Runs `command` with a free `--port`, and waits until it answers the request."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = ["--host", "127.0.0.1", "--port", str(port)]
    with running([*command, *address], stdout=subprocess.DEVNULL) as process:
        server, deadline = Server(port, process.pid), time.monotonic() + START_SECONDS
        while True:
            try:
                server.post(path, request)
                break
            except (OSError, RuntimeError):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise
                time.sleep(0.2)
        yield server
