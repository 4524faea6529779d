"""Fair timing on a noisy machine, and the tables that report it."""

import json
import os
import socket
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from http.client import HTTPResponse
from typing import Any

from tests.parity.server import Server

Work = Callable[[], object]

# Longer than OpenMP's threads (200 ms) and ONNX Runtime's spin after their work is done.
PAUSE_SECONDS = 0.3
THREADS = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Effort:
    rounds: int
    turn_seconds: float
    is_quick: bool

    def for_long_work(self) -> "Effort":
        return replace(self, rounds=min(self.rounds, 3))


FULL = Effort(rounds=5, turn_seconds=0.3, is_quick=False)
QUICK = Effort(rounds=1, turn_seconds=0.0, is_quick=True)


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_calls(work: Work, duration: float) -> list[float]:
    """Calls made back to back. The first wakes the threads and fills the caches, so it counts
    only if it is so long that this does not matter."""
    time.sleep(PAUSE_SECONDS)
    first = seconds(work)
    if first > 0.5:
        return [first]
    times = [seconds(work)]
    while sum(times) < duration:
        times.append(seconds(work))
    return times


def take_turn(work: Work, duration: float) -> float:
    return statistics.median(time_calls(work, duration))


def interleave(measures: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each measure's median. They take turns, so that a slow spell falls on all of them."""
    samples: dict[str, list[float]] = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            samples[name].append(measure())
    return {name: statistics.median(values) for name, values in samples.items()}


def sample(contenders: dict[str, Work], effort: Effort) -> dict[str, list[float]]:
    """The seconds of each contender's calls, over all its turns."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(effort.rounds):
        for name, work in contenders.items():
            samples[name] += time_calls(work, effort.turn_seconds)
    return samples


def race(contenders: dict[str, Work], effort: Effort) -> dict[str, float]:
    """Each contender's median seconds a call."""
    return {name: statistics.median(times) for name, times in sample(contenders, effort).items()}


def fastest(ways: list[Work]) -> Work:
    """The best of a peer's ways to do one thing, by its best call in a short turn."""
    return min(ways, key=lambda work: min(time_calls(work, 0.2)))


def http_message(path: str, request: dict[str, Any]) -> bytes:
    body = json.dumps(request)
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n"
    return f"{head}Content-Type: application/json\r\n\r\n{body}".encode()


class Call:
    """Posts the requests in turn on a kept connection, each time it is called. It reads each
    reply to the last byte into one buffer and parses none of it, so the time is the server's."""

    def __init__(self, server: Server, path: str, *requests: dict[str, Any]) -> None:
        self.messages = [http_message(path, request) for request in requests]
        self.port = server.port
        self.buffer = bytearray(1 << 20)
        self.connection: socket.socket | None = None
        self.last_used = 0.0

    def connect(self) -> socket.socket:
        # A server may have closed a connection that sat idle during a slow peer's turn.
        if self.connection is None or time.monotonic() - self.last_used > 2:
            self.connection = socket.create_connection(("127.0.0.1", self.port))
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.connection

    def __call__(self) -> int:
        """Returns the bytes received, which for a chunked reply include the chunks' sizes."""
        return sum(map(self.exchange, self.messages))

    def exchange(self, message: bytes) -> int:
        connection = self.connect()
        connection.sendall(message)
        if connection.recv(12, socket.MSG_PEEK | socket.MSG_WAITALL) != b"HTTP/1.1 200":
            response = HTTPResponse(connection)
            response.begin()
            raise RuntimeError(f"the server answered {response.status}: {response.read().decode()}")
        head = b""
        while b"\r\n\r\n" not in head:
            head += self.receive(connection, 4096)
        head, _, tail = head.partition(b"\r\n\r\n")
        stated = head.lower().partition(b"content-length:")[2].split()[:1]
        received = len(tail)
        while received < int(stated[0]) if stated else not tail.endswith(b"\r\n0\r\n\r\n"):
            chunk = self.receive(connection, len(self.buffer))
            received += len(chunk)
            tail = tail[-7:] + chunk[-7:]
        self.last_used = time.monotonic()
        return received

    def receive(self, connection: socket.socket, limit: int) -> memoryview:
        count = connection.recv_into(self.buffer, limit)
        if count == 0:
            raise ConnectionError("the server closed the connection in the middle of a reply")
        return memoryview(self.buffer)[:count]


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def milliseconds(duration: float) -> str:
    return f"{duration * 1e3:,.1f}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f}"


def ratio(factor: float) -> str:
    return f"{factor:.2f}×"
