"""The queue, the deadline, the memory budget, slow clients and shutdown."""

import contextlib
import gzip
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import eventually

SHORT = {"tokens": [1, 2, 3]}
# Some 10^14 operations in little memory: it ends only when it is stopped.
ENDLESS = {
    "config": {"d_model": 16, "layers": 1000},
    "tokens": [[1] * 16384] * 4,
    "return": ["pooled"],
}
# 16 MiB of floats, and more text than any socket's buffers hold.
LARGE = {"length": 8192, "d_model": 512}
LONG_STREAM = {
    "config": {"architecture": "decoder", "d_model": 32, "heads": 16, "layers": 2},
    "tokens": [1],
    "max_new_tokens": 1400,
    "return": ["attention"],
    "stream": True,
}
ACTIVE, QUEUED, MEMORY = "attnd_requests_active", "attnd_requests_queued", "attnd_memory_used_bytes"
HEALTH = b"GET /health HTTP/1.1\r\nHost: test\r\n\r\n"


def occupy(server):
    wire = server.connect().post("/v1/forward", ENDLESS)
    server.await_metric(ACTIVE, 1)
    return wire


def start_body(server, size):
    """Returns once the server has taken the request and waits for its body."""
    wire = server.connect().send(b"POST /v1/forward HTTP/1.1\r\nHost: test\r\n")
    wire.send(b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % size)
    assert b"100 Continue" in wire.socket.recv(100)
    return wire


def stall_reading(server, path, body):
    wire = server.connect(window=4096).post(path, body)
    assert b" 200 " in wire.socket.recv(100)
    return wire


def test_a_full_queue_says_when_to_retry_and_spares_health(serve):
    server = serve("--max-concurrent", 1, "--max-queue", 2)
    holder = occupy(server)
    waiting = [server.connect().post("/v1/forward", SHORT) for _ in range(2)]
    server.await_metric(QUEUED, 2)

    refused = server.post("/v1/forward", SHORT)
    assert (refused.status, refused.error["code"]) == (429, "queue_full")
    assert int(refused.headers["Retry-After"]) >= 1
    for path in ("/health", "/metrics", "/openapi.json", "/v1/models"):
        assert server.get(path).status == 200
    assert server.get("/v1/forward").status == 405

    holder.close()
    assert [wire.reply().status for wire in waiting] == [200, 200]
    server.await_log("status=499")
    server.await_metric(MEMORY, 0)


def test_a_client_that_leaves_the_queue_frees_its_spot(serve):
    server = serve("--max-concurrent", 1, "--max-queue", 1)
    occupy(server)
    leaver = server.connect().post("/v1/forward", SHORT)
    server.await_metric(QUEUED, 1)
    leaver.close()
    server.await_metric(QUEUED, 0)
    assert server.metrics()[ACTIVE] == 1


def test_the_deadline_covers_working_and_waiting(serve):
    server = serve("--max-concurrent", 1, "--timeout", "300ms")
    for wire in [server.connect().post("/v1/forward", ENDLESS) for _ in range(3)]:
        reply = wire.reply()
        assert reply.status == 504 and "--timeout" in reply.error["message"]
    server.await_metric(ACTIVE, 0)


def test_a_short_request_passes_a_long_one_on_one_thread(serve):
    server = serve("--threads", 1)
    occupy(server)
    assert server.post("/v1/forward", {"tokens": [1] * 512, "return": ["pooled"]}).status == 200
    assert server.metrics()[ACTIVE] == 1


def test_sixteen_clients_all_get_their_own_answers(serve, models):
    server = serve("--threads", 2, "--model", models / "bert", "--model", f"g={models / 'gpt2'}")
    requests = [
        ("/v1/forward", {"text": ["the cat sat", "on the mat"]}),
        ("/v1/forward", {"model": "tiny", "tokens": [1] * 200}),
        ("/v1/generate", {"model": "g", "tokens": [3, 4], "max_new_tokens": 4, "stream": True}),
        ("/v1/positional-encoding", {"length": 600, "d_model": 128}),
    ]
    alone = [server.post(*request) for request in requests]
    with ThreadPoolExecutor(16) as clients:
        together = list(clients.map(lambda request: server.post(*request), requests * 16))
    assert {reply.status for reply in together} == {200}
    assert [reply.body for reply in together] == [reply.body for reply in alone] * 16
    server.await_metric(MEMORY, 0)


def test_overload_gives_only_200_and_429(serve):
    server = serve("--max-concurrent", 2, "--max-queue", 2, "--memory-budget", "6MiB")
    body = {"length": 2048, "d_model": 256, "encoding": "base64"}
    with ThreadPoolExecutor(20) as clients:
        replies = list(clients.map(server.post, ["/v1/positional-encoding"] * 80, [body] * 80))
    assert {reply.status for reply in replies} - {429} == {200}
    server.await_metric(MEMORY, 0)


@pytest.mark.parametrize(
    ("path", "body"), [("/v1/positional-encoding", LARGE), ("/v1/generate", LONG_STREAM)]
)
def test_slow_clients_hold_no_place(serve, path, body):
    server = serve("--max-concurrent", 1, "--max-queue", 0, "--client-timeout", "1h")
    start_body(server, 100).send(b"{")
    stall_reading(server, path, body)
    eventually(lambda: server.post("/v1/forward", SHORT).status == 200)
    assert f"route={path}" not in server.log()
    server.await_metric(ACTIVE, 0)


def test_formatting_takes_a_place_but_never_waits_for_one(serve):
    server = serve("--max-concurrent", 1, "--client-timeout", "1h", "--compress", "always")
    body = json.dumps(LARGE | {"length": 4096}).encode()
    wire = server.connect(window=1 << 16).send(b"POST /v1/positional-encoding HTTP/1.1\r\n")
    wire.send(b"Host: test\r\nAccept-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(body))
    with wire.send(body).start_reply() as response, ThreadPoolExecutor(1) as reader:
        n_held = server.metrics()[MEMORY]
        server.connect().post("/v1/forward", ENDLESS)
        eventually(lambda: server.metrics()[MEMORY] > n_held + (4 << 20))  # it has the place
        rest = reader.submit(response.read)
        server.await_metric(ACTIVE, 2)
        assert gzip.decompress(rest.result()).endswith(b"}\n")


def test_a_stalled_stream_queues_again_and_goes_on(serve):
    server = serve("--max-concurrent", 1, "--client-timeout", "1h")
    wire = server.connect(window=1 << 16)
    response = wire.post("/v1/generate", LONG_STREAM | {"max_new_tokens": 300}).start_reply()
    server.await_metric(ACTIVE, 0)
    holder = occupy(server)
    with response, ThreadPoolExecutor(1) as reader:
        rest = reader.submit(response.read)
        server.await_metric(QUEUED, 1)
        holder.close()
        assert rest.result().count(b"data: ") > 300 and rest.result().endswith(b"[DONE]\n\n")


def test_a_sweep_stops_when_the_client_leaves(serve):
    server = serve("--timeout", "1h")
    sweep = {"at": "layers.*.resid_pre", "op": "zero", "over": ["positions"]}
    request = {"config": {"layers": 100}, "tokens": [1] * 400, "sweep": sweep, "return": []}
    wire = server.connect().post("/v1/forward", request)  # 40,000 passes
    server.await_metric(ACTIVE, 1)
    wire.close()
    assert "status=499" in server.await_log("route=/v1/forward")
    server.await_metric(MEMORY, 0)


def test_a_stream_comes_as_it_is_made_and_stops_when_the_client_leaves(serve):
    server = serve()
    wire = server.connect().post("/v1/generate", LONG_STREAM)
    with wire.start_reply() as response:
        assert response.status == 200
        assert json.loads(response.readline().removeprefix(b"data: "))
    wire.close()
    assert "status=499" in server.await_log("route=/v1/generate")
    assert 0 < server.metrics()['attnd_tokens_total{kind="generated",model="config"}'] < 1400
    server.await_metric(MEMORY, 0)


@pytest.mark.parametrize(
    "start",
    [
        b"GET /health HTTP/1.1\r\nX-Slow: ",
        b"POST /v1/forward HTTP/1.1\r\nHost: test\r\nContent-Length: 1000000\r\n\r\n",
    ],
    ids=["headers", "body"],
)
def test_a_trickle_is_cut_off(serve, start):
    server = serve("--client-timeout", "200ms")
    wire = server.connect().send(start)

    def is_cut_off():
        with contextlib.suppress(ConnectionError):
            wire.send(b"x")
        return "status=408 error=client_too_slow" in server.log()

    eventually(is_cut_off)


@pytest.mark.parametrize("encoding", ["json", "safetensors"])
def test_a_reader_that_stalls_is_cut_off(serve, encoding):
    server = serve("--client-timeout", "500ms", "--min-rate", "1GiB")
    stall_reading(server, "/v1/positional-encoding", LARGE | {"encoding": encoding})
    server.await_log("status=408 error=client_too_slow")


def test_a_slow_reader_that_keeps_up_the_rate_is_not(serve):
    server = serve("--client-timeout", 2, "--min-rate", "1KiB")
    wire = server.connect(window=1 << 16).post("/v1/positional-encoding", LARGE)
    with wire.start_reply() as response:
        for _ in range(64):  # for twice the timeout, yet too little for the socket to be writable
            response.read(16 << 10)
            time.sleep(1 / 16)
        assert response.read().endswith(b"}\n")


def test_the_servers_own_time_is_not_the_clients(serve):
    server = serve("--timeout", 2, "--client-timeout", 1, "--idle-timeout", 1)
    assert server.post("/v1/forward", ENDLESS).status == 504


def test_an_idle_connection_is_closed(serve):
    assert serve("--idle-timeout", "100ms").connect().read_to_end() == b""


def test_idle_connections_make_room(serve):
    server = serve("--max-connections", 4, "--idle-timeout", "1h")
    idlers = []
    for _ in range(100):
        idlers.append(server.connect())
        assert idlers[-1].send(HEALTH).reply().status == 200
    assert all(wire.read_to_end() == b"" for wire in idlers[:50])


def test_bodies_are_charged_as_they_come(serve):
    server = serve("--memory-budget", "8MiB", "--client-timeout", "1h")
    hog = start_body(server, 6 << 20)
    assert server.metrics()[MEMORY] == 0
    hog.send(b" " * ((6 << 20) - 1))
    server.await_metric(MEMORY, 6 << 20)

    body = json.dumps(SHORT).encode().ljust(3 << 20)
    refused = server.post("/v1/forward", body)
    assert (refused.status, refused.error["code"]) == (429, "memory_busy")
    hog.close()
    server.await_metric(MEMORY, 0)
    assert server.post("/v1/forward", body).status == 200


def test_health_and_metrics_outlive_a_full_budget(serve):
    server = serve("--memory-budget", "2MiB", "--client-timeout", "1h")
    start_body(server, 2 << 20).send(b" " * ((2 << 20) - 1))
    server.await_metric(MEMORY, 2 << 20)
    assert server.post("/v1/forward", SHORT).status == 429
    assert server.get("/health").status == 200
    assert server.metrics()["attnd_selftest_passed"] == 1


def test_a_slow_client_gives_way_when_memory_is_short(serve):
    # At this rate a sweep would not end it for days.
    server = serve("--memory-budget", "40MiB", "--client-timeout", 5, "--min-rate", 1)
    stall_reading(server, "/v1/positional-encoding", LARGE | {"encoding": "safetensors"})
    body = json.dumps(SHORT).encode().ljust(26 << 20)
    eventually(lambda: server.post("/v1/forward", body).status == 200)
    server.await_log("status=408")


def is_refusing(server):
    try:
        server.connect().close()
    except ConnectionError:
        return True
    return False


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_requests_under_way_finish(serve, number):
    server = serve("--drain-timeout", "1h")
    kept_alive, idle = server.connect(), server.connect()
    for wire in (kept_alive, idle):
        assert wire.send(HEALTH).reply().status == 200
    under_way = start_body(server, 14)

    server.process.send_signal(number)
    eventually(lambda: is_refusing(server))
    late = kept_alive.send(HEALTH).reply()
    assert (late.status, late.error["code"]) == (503, "draining")
    last = under_way.send(b'{"tokens":[1]}').reply()
    assert (last.status, last.headers["Connection"]) == (200, "close")
    assert idle.read_to_end() == b""
    assert server.process.wait() == 0
    assert "route=/v1/forward status=200" in server.log()


def test_draining_has_an_end(serve):
    server = serve("--drain-timeout", "100ms", "--timeout", "1h", "--max-concurrent", 1)
    occupy(server)
    server.connect().post("/v1/forward", ENDLESS)
    server.await_metric(QUEUED, 1)
    server.process.terminate()
    eventually(lambda: server.process.poll() == 0)


def test_a_second_signal_ends_it_sooner(serve):
    server = serve("--drain-timeout", "1h", "--timeout", "1h")
    occupy(server)
    server.process.terminate()
    eventually(lambda: is_refusing(server))
    server.process.terminate()
    eventually(lambda: server.process.poll() == 0)
