"""A build of attnd, used as its users do: by its command line and over HTTP."""

import contextlib
import http.client
import json
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PATIENCE = 300  # seconds; only a guard against hangs
# The developer's own settings stay out, but ATTND_KERNELS chooses both builds' kernels.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith("ATTND_") or name == "ATTND_KERNELS"
} | {"HF_HUB_OFFLINE": "1"}
UNSTEADY_HEADERS = {"date", "x-request-id", "server-timing", "etag"}


class Failure(Exception):
    """A build crashed, hung, or refused a command."""


@dataclass(frozen=True)
class Request:
    name: str
    path: str
    body: Any = None  # bytes go as they are, None makes it a GET, and all else goes as JSON
    headers: dict[str, str] = field(default_factory=dict)
    method: str = ""

    @property
    def verb(self) -> str:
        return self.method or ("GET" if self.body is None else "POST")

    @property
    def data(self) -> bytes | None:
        raw = self.body is None or isinstance(self.body, bytes)
        return self.body if raw else json.dumps(self.body).encode()

    def __str__(self) -> str:
        return f"{self.verb} {self.path} {(self.data or b'').decode(errors='replace'):.900}"


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes


class Server:
    def __init__(self, program: Path, port: int) -> None:
        self.program = program
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)

    def ask(self, request: Request) -> Reply:
        """The reply, less what differs from run to run: times, ids, and the metrics' values."""
        try:
            self.connection.request(request.verb, request.path, request.data, request.headers)
            response = self.connection.getresponse()
            body = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise Failure(f"{self.program} gave no reply ({error!r}) to {request}") from error
        headers = {name.lower(): value for name, value in response.getheaders()}
        headers |= dict.fromkeys(headers.keys() & UNSTEADY_HEADERS, "")
        headers.pop("content-length", None)
        if request.path.startswith("/v1/models"):
            body = re.sub(rb'"created":\d+', b'"created":0', body)
        if request.path == "/metrics":
            body = re.sub(rb"(?m)^([^#].*) \S+$", rb"\1", body)
        return Reply(response.status, headers, body)

    def json(self, path: str, body: Any = None) -> Any:
        return json.loads(self.ask(Request(path, path, body)).body)


@dataclass(frozen=True)
class Program:
    path: Path

    def run(self, *arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
        command = [str(part) for part in (self.path, *arguments)]
        env = ENVIRONMENT | variables
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)

    @contextlib.contextmanager
    def serve(self, models: dict[str, Path], *flags: str) -> Iterator[Server]:
        command = [str(self.path), "--port=0", "--threads=2", "--log-format=none", *flags]
        command += [f"--model={name}={folder}" for name, folder in models.items()]
        with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True) as child:
            try:
                said = ""
                for line in child.stderr or ():
                    if address := re.match(r"listening on .*:(\d+)$", line):
                        break
                    said += line
                else:
                    raise Failure(f"{self.path} did not start:\n{said}")
                server = Server(self.path, int(address[1]))
                with contextlib.closing(server.connection):
                    yield server
            finally:
                child.kill()
                print(child.communicate()[1], end="")  # such as an assertion's last words
