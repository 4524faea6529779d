"""The image, as `make image-test` has built it. Containers share this machine's network."""

import contextlib
import json
import os
import re
import secrets
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.deploy.client import EXAMPLE, connect, post
from tests.http.mock_hub import MockHub

ENGINE, IMAGE = os.environ["ENGINE"], os.environ["IMAGE"]
MODEL = Path("tests/fixtures/models/bert")
os.environ.setdefault("BUILDAH_ISOLATION", "chroot")
os.environ.setdefault("STORAGE_DRIVER", "vfs")


def output(*command):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout.strip()


class Docker:
    def __init__(self):
        self.config = json.loads(output("docker", "image", "inspect", IMAGE))[0]["Config"]

    def command(self, options, words):
        confined = ["--rm", "--read-only", "--cap-drop=ALL", "--network=host"]
        return ["docker", "run", *confined, *options, "--entrypoint", words[0], IMAGE, *words[1:]]

    def terminate(self, process):
        process.terminate()  # the client passes it on

    def changed_files(self):
        return []  # --read-only allows none

    def close(self):
        pass


class Buildah:
    def __init__(self):
        image = json.loads(output("buildah", "inspect", "--type=image", IMAGE))
        self.config = image["Docker"]["config"]
        self.container = output("buildah", "from", "--pull-never", IMAGE)

    def command(self, options, words):
        return ["buildah", "run", "--network=host", *options, self.container, "--", *words]

    def terminate(self, process):
        """Signals the server itself, the last of a line of descendants."""
        pid = process.pid
        while children := subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout:
            pid = int(children.split()[0])
        os.kill(pid, signal.SIGTERM)

    def changed_files(self):
        """buildah has no read-only mode, so look for what the image's user has left."""
        find = ["find", "/", "-xdev", "-user", "attnd", "-not", "-path", "/cache*"]
        return output(*self.command(["--user=0"], find)).split()

    def close(self):
        output("buildah", "rm", self.container)


@pytest.fixture(scope="module")
def engine():
    with contextlib.closing({"docker": Docker, "buildah": Buildah}[ENGINE]()) as engine:
        yield engine


@pytest.fixture
def cache():
    """Options that mount an empty volume."""
    if ENGINE == "buildah":
        yield []  # a container's volumes last as long as it does
        return
    volume = output("docker", "volume", "create")
    yield ["--volume", f"{volume}:/cache"]
    output("docker", "volume", "rm", volume)


@contextlib.contextmanager
def serving(engine, options, **variables):
    """Yields a call to /v1/forward. The health check must pass, and the stop be clean."""
    key = secrets.token_hex()  # it listens on every interface
    variables |= {"ATTND_PORT": 0, "ATTND_API_KEY": key}
    options = [*options, *(f"--env={name}={value}" for name, value in variables.items())]
    command = engine.command(options, engine.config["Entrypoint"])
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        log = ""
        while not (found := re.search(r"listening on http://(\S+):(\d+)", log)):
            line = process.stderr.readline()
            assert line, log
            log += line
        try:
            assert found[1] == "0.0.0.0"
            port, headers = int(found[2]), {"Authorization": f"Bearer {key}"}
            yield lambda body: json.load(post(connect(port), "/v1/forward", body, headers))
            check = engine.config["Healthcheck"]["Test"][1:]
            check = engine.command([f"--env=ATTND_PORT={port}"], check)
            assert subprocess.run(check, capture_output=True).returncode == 0
        finally:
            engine.terminate(process)
            process.communicate()
    assert process.returncode == 0
    assert subprocess.run(check, capture_output=True).returncode != 0
    assert engine.changed_files() == []


def test_it_runs_as_an_ordinary_user_with_a_volume(engine):
    assert output(*engine.command([], ["id", "-u"])) == "10001"
    assert list(engine.config["Volumes"]) == ["/cache"]


def test_it_gives_pytorchs_numbers(engine):
    with serving(engine, []) as forward:
        row = forward(EXAMPLE)["attention"][0][0][0][1]
    assert row == pytest.approx([0.4523997, 0.5476003, 0, 0], abs=1e-6)


def test_it_downloads_into_its_volume_and_then_starts_offline(engine, cache):
    case = json.loads((MODEL / "cases.json").read_text())[0]
    with contextlib.closing(MockHub()) as hub:
        hub.publish("org/model", {file.name: file.read_bytes() for file in MODEL.iterdir()})
        for offline in (0, 1):
            variables = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": offline}
            with serving(engine, cache, ATTND_MODEL="org/model", **variables) as forward:
                reply = forward(case["request"])
            for name in ("output", "attention"):
                assert np.allclose(reply[name], case["expect"][name], rtol=0, atol=1e-4)
