"""Several clients at once."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.bench.models import folder_of, serve, tokens
from tests.bench.peers import peer_server
from tests.bench.timing import (
    PAUSE_SECONDS,
    THREADS,
    Call,
    Effort,
    heading,
    interleave,
    milliseconds,
    race,
    ratio,
    row,
    seconds,
    take_turn,
)
from tests.parity.server import Server

CLIENTS = 16
TINY_REQUEST = {"tokens": [[1, 2, 3, 4]], "masks": {"causal": True}}


def wrk(server: Server, effort: Effort) -> Callable[[], float]:
    """A measure of requests a second."""

    def measure() -> float:
        time.sleep(PAUSE_SECONDS)
        with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
            script.write(f'wrk.method = "POST"\nwrk.body = [=[{json.dumps(TINY_REQUEST)}]=]\n')
            script.flush()
            options = ["-t1", f"-c{CLIENTS}", f"-d{1 if effort.is_quick else 4}s"]
            url = f"http://127.0.0.1:{server.port}/v1/forward"
            report = subprocess.check_output(["wrk", *options, "-s", script.name, url], text=True)
        rate = re.search(r"Requests/sec:\s*(\S+)", report)
        if not rate or "Non-2xx" in report or "Socket errors" in report:
            raise RuntimeError(f"some requests failed:\n{report}")
        return float(rate[1])

    return measure


def throughputs(server: Server, n_each: int, effort: Effort) -> list[float]:
    """Requests a second, from one client and from many. Both send the same number: a run of fixed
    length would end with more work unfinished, and so uncounted, for the many."""
    requests = [{"tokens": tokens(16)}] * n_each
    alone = Call(server, "/v1/forward", *requests * CLIENTS)
    crowd = [Call(server, "/v1/forward", *requests) for _ in range(CLIENTS)]
    with ThreadPoolExecutor(CLIENTS) as pool:
        times = race({"one": alone, "many": lambda: list(pool.map(Call.__call__, crowd))}, effort)
    return [n_each * CLIENTS / duration for duration in times.values()]


def clients(effort: Effort) -> None:
    """Sixteen clients against one, and a short request sent during a long one."""
    columns = "1 client", f"{CLIENTS} clients", "Ratio"
    heading("Requests a second, 16 tokens with attention", "Model", *columns)
    for name, n_each in [("MiniLM-L6", 16), ("BERT-base", 4)]:
        with folder_of(name) as folder, serve(folder) as server:
            one, many = throughputs(server, 1 if effort.is_quick else n_each, effort)
        row(name, f"{one:,.1f}", f"{many:,.1f}", ratio(many / one))
    short_behind_long(effort)


def short_behind_long(effort: Effort) -> None:
    with folder_of("BERT-base") as folder, serve(folder) as server, ThreadPoolExecutor() as pool:
        short, long = (
            Call(server, "/v1/forward", {"tokens": rows, "return": ["pooled"]})
            for rows in (tokens(16), tokens(512, 512))
        )
        lead = seconds(long) / 10

        def behind() -> float:
            running = pool.submit(long)
            time.sleep(lead)
            waited = seconds(short)
            running.result()
            return waited

        measures = {
            "long": lambda: seconds(long),
            "short": lambda: take_turn(short, effort.turn_seconds),
            "behind": behind,
        }
        times = interleave(measures, effort.rounds)
    columns = "2 rows of 512 tokens", "16 tokens", "16 tokens, sent during the long one"
    heading("A short request behind a long one (ms)", "Model", *columns)
    row("BERT-base", *map(milliseconds, times.values()))


def tiny(effort: Effort) -> None:
    """The built-in model against the same block behind FastAPI."""
    command = [sys.executable, "-m", "uvicorn", "tests.bench.fastapi_peer:app"]
    command += [f"--workers={THREADS}", "--loop=uvloop", "--http=httptools", "--log-level=error"]
    with serve() as ours, peer_server(command, "/v1/forward", TINY_REQUEST) as peer:
        replies = [server.post("/v1/forward", TINY_REQUEST) for server in (ours, peer)]
        for name in ("output", "attention"):
            np.testing.assert_allclose(replies[0][name], replies[1][name], atol=1e-5)
        measures = {
            "attnd": wrk(ours, effort),
            "FastAPI": wrk(peer, effort),
        }
        fast, slow = interleave(measures, effort.rounds).values()
    columns = "attnd", "FastAPI", "Ratio"
    heading(f"Requests a second under wrk, {CLIENTS} connections", "Model", *columns)
    row("tiny", f"{fast:,.0f}", f"{slow:,.0f}", ratio(fast / slow))
