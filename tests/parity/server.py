"""Starts build/attnd (or $ATTND) on a free port, and talks to it."""

import http.client
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from huggingface_hub import snapshot_download

PROGRAM = os.environ.get("ATTND", "build/attnd")
START_SECONDS = 300


def download(model: str) -> Path:
    """A model's folder in Hugging Face's cache, without its copies in other formats."""
    wanted = ["*.safetensors", "*.json", "*.txt", "*.model", "*.spm", "*.jinja"]
    unwanted = ["onnx/*", "openvino/*", "coreml/*", "runs/*"]
    return Path(snapshot_download(model, allow_patterns=wanted, ignore_patterns=unwanted))


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    def post(self, path: str, request: dict[str, Any]) -> dict[str, Any]:
        """The reply. Tensors that came as safetensors stand where JSON would have put them."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)) as connection:
            connection.request("POST", path, json.dumps(request))
            response = connection.getresponse()
            body = response.read()
        if response.status != 200:
            raise RuntimeError(f"{path} answered {response.status}: {body.decode()}")
        if request.get("encoding") != "safetensors":
            return json.loads(body)
        header = json.loads(body[8 : 8 + int.from_bytes(body[:8], "little")])
        reply = json.loads(header["__metadata__"]["json"])
        for name, tensor in safetensors.torch.load(body).items():
            is_activation = "activations" in request and name not in request.get("return", [])
            (reply.setdefault("activations", {}) if is_activation else reply)[name] = tensor
        return reply


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(*arguments: object) -> Iterator[Server]:
    # A file, since a pipe that nobody reads would fill with the log and stall the server.
    with tempfile.NamedTemporaryFile() as log:
        command = [PROGRAM, "--port", "0", *map(str, arguments)]
        with running(command, stdout=log, stderr=log) as process:
            deadline, said = time.monotonic() + START_SECONDS, Path(log.name)
            while not (ready := re.search(rb"listening on http://\S+:(\d+)\s", said.read_bytes())):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{PROGRAM} did not start: {said.read_text()}")
                time.sleep(0.002)
            yield Server(int(ready[1]), process.pid)
