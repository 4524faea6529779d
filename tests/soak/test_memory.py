"""Mixed good and bad requests for a long time."""

import contextlib
import os
import random
import socket
import struct
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tests.fuzz.seeds import all_requests, model_flags
from tests.http.conftest import Wire, eventually
from tests.soak.process import MIB, memory, n_open_files

SECONDS = float(os.environ.get("SOAK_SECONDS", "600"))
N_CLIENTS, PAUSE = 4, 0.03
# Over ten minutes, a leak of 32 bytes a request comes to more than this.
MOST_GROWTH = MIB

REQUESTS = list(all_requests())
STREAM = {"model": "llama", "tokens": [1, 5], "max_new_tokens": 24, "stream": True}
LONG_REPLY = {"tokens": [1] * 160}
HEAD = b"POST /v1/forward HTTP/1.1\r\nHost: test\r\n"


def fixture_case(server, chance):
    path, body = chance.choice(REQUESTS)
    headers = {"Accept-Encoding": chance.choice(["gzip", "identity"])}
    return server.request("POST" if body else "GET", path, body.encode() or None, headers).status


def damaged_case(server, chance):
    path, body = chance.choice(REQUESTS)
    data = bytearray(body.encode() or b" ")
    data[chance.randrange(len(data))] = chance.choice(b'019-"[x\xff')
    return server.post(path, bytes(data)).status


def other_route(server, chance):
    return server.get(chance.choice(["/health", "/metrics", "/", "/v1/models", "/none"])).status


def large_body(server, _):
    return server.post("/v1/forward", b" " * (MIB + 1)).status


def whole_stream(server, _):
    reply = server.post("/v1/generate", STREAM)
    assert reply.body.endswith(b"data: [DONE]\n\n"), reply.body
    return reply.status


DEPARTURES = [
    lambda wire: None,
    lambda wire: wire.send(HEAD),
    lambda wire: wire.send(b"\x16\x03\x01 not HTTP\r\n\r\n"),
    lambda wire: wire.send(HEAD + b'Content-Length: 9000\r\n\r\n{"tokens": ['),
    lambda wire: wire.send(HEAD + b"Transfer-Encoding: chunked\r\n\r\n4\r\n{}"),
    lambda wire: wire.post("/v1/forward", LONG_REPLY),
    lambda wire: wire.post("/v1/forward", LONG_REPLY).socket.recv(100),
    lambda wire: wire.post("/v1/generate", STREAM).socket.recv(100),
]


def dropped(server, chance):
    with contextlib.closing(Wire(server.host, server.port, window=4096)) as wire:
        if chance.random() < 0.5:  # with a reset
            wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        chance.choice(DEPARTURES)(wire)
    return "dropped"


MIX = {
    fixture_case: 50,
    damaged_case: 25,
    dropped: 12,
    other_route: 7,
    whole_stream: 5,
    large_body: 1,
}


def test_memory_stays_flat(serve):
    limits = ["--max-body=1MiB", "--max-parameters=100K", "--max-values=100K"]
    server = serve(*model_flags(), *limits, "--threads=2", "--compress=always")
    pid = server.process.pid
    n_files = n_open_files(pid)
    end = time.monotonic() + SECONDS

    def client(seed):
        chance, counts = random.Random(seed), Counter()
        while time.monotonic() < end:
            [act] = chance.choices(list(MIX), list(MIX.values()))
            counts[act(server, chance)] += 1
            time.sleep(PAUSE)
        return counts

    samples = []
    with ThreadPoolExecutor(N_CLIENTS) as clients:
        results = clients.map(client, range(N_CLIENTS))
        while time.monotonic() < end:
            samples.append(memory(pid))
            time.sleep(SECONDS / 600)
        counts = sum(results, Counter())

    tenths = [
        median(samples[len(samples) * i // 10 : len(samples) * (i + 1) // 10]) for i in range(10)
    ]
    print(f"\n{counts.total()} requests in {SECONDS:.0f} s: {dict(counts.most_common())}.")
    print("  Median resident MiB in each tenth:", *(f"{size / MIB:.1f}" for size in tenths))
    assert counts.keys() == {200, 400, 404, 405, 413, 422, "dropped"}
    assert tenths[-1] - tenths[2] <= MOST_GROWTH  # the first two tenths warm it up
    server.await_metric("attnd_memory_used_bytes", 0)
    eventually(lambda: n_open_files(pid) <= n_files)
