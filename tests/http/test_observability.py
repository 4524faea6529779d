"""Logs, request ids, Server-Timing and metrics."""

import json
import re
import subprocess
import time
from datetime import datetime

from conftest import PATIENCE, PROGRAM, ROOT, Wire, environment

BODY = {"tokens": [[1, 2, 3], [4, 5, 6]]}


def test_a_request_is_one_line_of_text(serve):
    server = serve()
    reply = server.post("/v1/forward", BODY)
    server.stop()
    _, line = server.log().splitlines()
    assert re.fullmatch(
        r"[-\d]{10}T[:\d]{8}\.\d{3}Z method=POST route=/v1/forward status=200 ms=[\d.]+ "
        rf"queue_ms=[\d.]+ model=tiny tokens=6 received={len(json.dumps(BODY))} "
        rf"sent={len(reply.body)} client=127\.0\.0\.1 id={reply.headers['X-Request-Id']}",
        line,
    )


def test_or_of_json(serve, models):
    name = 'a "quoted" \\ 이름'
    server = serve("--log-format", "json", "--model", f"{name}={models / 'bert'}")
    server.post("/v1/forward", BODY, {"X-Request-Id": "first"})
    code = server.post("/v1/forward", b"{", {"X-Request-Id": "second"}).error["code"]
    first, second = (json.loads(server.await_log(word)) for word in ("first", "second"))
    assert (first["status"], first["model"], first["tokens"]) == (200, name, 6)
    assert (second["status"], second["error"]) == (400, code)
    assert datetime.strptime(first["time"], "%Y-%m-%dT%H:%M:%S.%fZ")


def test_or_nothing(serve):
    server = serve("--log-format", "none")
    server.get("/health")
    server.stop()
    assert server.log() == f"listening on {server.url}\n"


def test_the_logged_time_moves_on_within_a_connection(serve):
    server = serve()
    wire = server.connect()
    for pause in (0, 1):
        time.sleep(pause)
        before = int(time.time())
        line = server.await_log(wire.post("/v1/forward", BODY).reply().headers["X-Request-Id"])
        logged = datetime.strptime(line.split()[0], "%Y-%m-%dT%H:%M:%S.%f%z")
        assert before <= logged.timestamp() <= time.time()


def test_nothing_that_users_write_reaches_the_log_or_the_metrics(serve, models):
    server = serve("--api-key", "SECRETkey", "--model", models / "bert")
    key = {"Authorization": "Bearer SECRETkey"}
    server.post("/v1/forward?SECRET", {"text": "SECRET"}, key)
    server.post("/v1/forward", {"SECRET": 1}, key)
    server.post("/v1/forward", {"model": "SECRET", "tokens": [1]}, key)
    server.get("/v1/models/SECRET", key | {"X-Request-Id": "SECRET status=200"})
    server.get("/v1/models", {"Authorization": "Bearer SECRETguess"})
    server.request("SECRET", "/SECRET")
    assert b"SECRET" not in server.get("/metrics", key).body
    server.stop()
    assert "SECRET" not in server.log() and len(server.log().splitlines()) == 8


def test_request_ids(server):
    def id_for(offered):
        return server.get("/health", {"X-Request-Id": offered}).headers["X-Request-Id"]

    assert id_for("trace-1.a_B") == "trace-1.a_B"
    made = [id_for(offered) for offered in ("", "two words", "x" * 65)]
    assert len(set(made)) == 3 and all(re.fullmatch("[0-9a-f]{16}", each) for each in made)


def test_server_timing(server):
    timing = server.post("/v1/forward", BODY).headers["Server-Timing"]
    assert re.fullmatch(r"queue;dur=[\d.]+, compute;dur=[\d.]+", timing)


def test_a_log_that_nobody_reads_stops_nothing():
    command = [PROGRAM, "--port", "0", "--log-format", "json"]
    with subprocess.Popen(command, env=environment(None), stderr=subprocess.PIPE) as process:
        try:
            wire = Wire("127.0.0.1", int(process.stderr.readline().rsplit(b":", 1)[1]))
            request = b"OPTIONS / HTTP/1.1\r\nHost: test\r\nX-Request-Id: %s\r\n\r\n" % (b"x" * 64)
            for _ in range(120):  # more than the pipe and both of the log's buffers hold
                wire.send(request * 100)
                replies = b""
                while replies.count(b"\r\n\r\n") < 100:
                    replies += wire.socket.recv(1 << 16)
            text = wire.send(b"GET /metrics HTTP/1.0\r\n\r\n").read_to_end()
            wire.close()
            assert re.search(rb"^attnd_log_lines_dropped_total [1-9]", text, re.M)
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


def test_metrics_count_what_happened(serve, models):
    server = serve("--model", f'g"2={models / "gpt2"}')
    server.post("/v1/forward", BODY | {"model": "tiny"})
    server.post("/v1/forward", BODY | {"model": "tiny"})
    server.post("/v1/forward", b"{")
    made = server.post("/v1/generate", {"tokens": [3, 4], "max_new_tokens": 3}).json()["results"]
    for i in range(3):
        server.get(f"/unknown/{i}")

    for name, value in {
        'attnd_requests_total{route="/v1/forward",status="200"}': 2,
        'attnd_requests_total{route="/v1/forward",status="400"}': 1,
        'attnd_requests_total{route="other",status="404"}': 3,
        'attnd_request_duration_seconds_count{route="/v1/forward"}': 3,
        'attnd_request_duration_seconds_bucket{route="/v1/forward",le="+Inf"}': 3,
        "attnd_queue_duration_seconds_count": 4,
        'attnd_tokens_total{kind="input",model="tiny"}': 12,
        r'attnd_tokens_total{kind="generated",model="g\"2"}': len(made[0]["tokens"]),
        "attnd_selftest_passed": 1,
    }.items():
        server.await_metric(name, value)
    assert server.metrics()["process_resident_memory_bytes"] > 1 << 20


def test_every_metric_is_declared_and_in_the_manual(server):
    server.post("/v1/forward", BODY)
    reply = server.get("/metrics")
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    declared = re.findall(r"^# HELP (\w+) .+\n# TYPE \1 \w+$", reply.body.decode(), re.M)
    sampled = {re.sub(r"(_bucket|_sum|_count)?({.*)?$", "", name) for name in server.metrics()}
    assert sorted(declared) == sorted(sampled)
    manual = (ROOT / "docs/operations.md").read_text()
    assert [name for name in declared if f"`{name}`" not in manual] == []
