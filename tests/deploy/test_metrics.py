"""Prometheus's own parser and linter on /metrics. Run by `make metrics-test`."""

import os
import subprocess

import pytest

from tests.http.conftest import ROOT, starter


@pytest.fixture
def serve(tmp_path_factory):
    with starter(tmp_path_factory) as start:
        yield start


def assert_accepted(text):
    command = [os.environ["PROMTOOL"], "check", "metrics"]
    result = subprocess.run(command, input=text, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")


def test_promtool_accepts_a_server_that_has_done_nothing(serve):
    assert_accepted(serve().get("/metrics").body)


def test_and_one_with_every_kind_of_sample(serve):
    models = ROOT / "tests/fixtures/models"
    server = serve("--model", f'a "quoted" \\ 이름={models / "gpt2"}')
    assert server.post("/v1/generate", {"tokens": [3, 4], "max_new_tokens": 3}).status == 200
    assert server.post("/v1/forward", b"{").status == 400
    assert server.get("/v1/models/tiny").status == 200
    assert server.get("/unknown").status == 404
    server.await_metric('attnd_requests_total{route="other",status="404"}', 1)
    server.await_log("route=/v1/generate")
    text = server.get("/metrics").body
    assert b'kind="generated"' in text
    assert_accepted(text)
