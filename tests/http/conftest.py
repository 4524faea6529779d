"""Real servers on free ports. The ATTND variable names the program.

def test_something(serve, models):
    server = serve("--model", f"bert={models / 'bert'}", env={"ATTND_THREADS": "1"})
    assert server.post("/v1/forward", {"text": "hello"}).json()["model"] == "bert"
"""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("ATTND", str(ROOT / "build/attnd"))
# Only a guard against hangs: no test depends on how long anything takes.
PATIENCE = 120


def environment(extra):
    """Ours, less the developer's own settings. No model is fetched unless `extra` says so."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("ATTND_")}
    return {**kept, "HF_HUB_OFFLINE": "1", **(extra or {})}


def eventually(condition):
    """Waits for `condition()` to give something true, and returns that."""
    give_up = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < give_up, "what the test waits for never happened"
        time.sleep(0.01)
    return value


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.json()["error"]


class Wire:
    """A connection on which a test writes HTTP by hand."""

    def __init__(self, host, port, window=None):
        self.socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        self.socket.settimeout(PATIENCE)
        if window:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
        self.socket.connect((host, port))

    def send(self, data):
        self.socket.sendall(data)
        return self

    def post(self, path, body):
        data = json.dumps(body)
        head = f"POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {len(data)}\r\n\r\n"
        return self.send((head + data).encode())

    def start_reply(self, method="POST"):
        """Reads as far as the end of the headers."""
        response = http.client.HTTPResponse(self.socket, method=method)
        response.begin()
        return response

    def reply(self, method="POST"):
        with self.start_reply(method) as response:
            return Reply(response.status, response.headers, response.read())

    def read_to_end(self):
        """All that comes until the server ends the connection."""
        data = bytearray()
        with contextlib.suppress(ConnectionResetError):
            while piece := self.socket.recv(1 << 20):
                data += piece
        return bytes(data)

    def close(self):
        self.socket.close()


class Server:
    def __init__(self, flags, env, log_path):
        self.log_path = log_path
        self.wires = []
        command = [PROGRAM, "--port", "0", *map(str, flags)]
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(command, env=environment(env), stderr=log)
        try:
            found = eventually(self._find_address)
        except BaseException:
            self.process.kill()
            raise
        self.url, self.host, self.port = found[1], found[2], int(found[3])

    def _find_address(self):
        assert self.process.poll() is None, f"the server did not start:\n{self.log()}"
        return re.search(r"^listening on (http://\[?(.+?)]?:(\d+))\n", self.log(), re.M)

    def log(self):
        """All that it has written to standard error."""
        return self.log_path.read_text("utf-8")

    def request(self, method, path, body=None, headers=None):
        """On a connection of its own. A body that is not bytes goes as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = http.client.HTTPConnection(self.host, self.port, timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request(method, path, data, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)

    def connect(self, window=None):
        """`window` is the receive buffer's size: a small one makes a slow reader felt sooner."""
        self.wires.append(Wire(self.host, self.port, window))
        return self.wires[-1]

    def metrics(self):
        """Each sample's value, by its name and labels as they are printed."""
        lines = self.get("/metrics").body.decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def await_metric(self, name, value):
        eventually(lambda: self.metrics().get(name) == value)

    def await_log(self, text):
        """Returns the first line that holds `text`, once there is one."""
        return eventually(lambda: next((x for x in self.log().split("\n")[:-1] if text in x), None))

    def stop(self):
        """Every server must drain and exit 0, which is also how a sanitizer's report is seen."""
        for wire in self.wires:
            wire.close()
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()[-8000:]
        finally:
            self.process.kill()


@contextlib.contextmanager
def starter(folders):
    with contextlib.ExitStack() as running:

        def start(*flags, env=None):
            server = Server(flags, env, folders.mktemp("server") / "log")
            running.callback(server.stop)
            return server

        yield start


@pytest.fixture
def serve(tmp_path_factory):
    """serve(*flags, env=None) starts a Server that lasts until the test ends."""
    with starter(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def serve_for_module(tmp_path_factory):
    """As `serve`, for fixtures that a file's tests share."""
    with starter(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def server(serve_for_module):
    """One with no flags, shared by a file's tests."""
    return serve_for_module()


@pytest.fixture(scope="session")
def attnd():
    """attnd(*arguments, env=None) runs the program to its end."""

    def run(*arguments, env=None):
        command = [PROGRAM, *map(str, arguments)]
        return subprocess.run(
            command, env=environment(env), capture_output=True, text=True, timeout=PATIENCE
        )

    return run


@pytest.fixture(scope="session")
def models():
    """The folder of small checkpoints."""
    return ROOT / "tests/fixtures/models"
