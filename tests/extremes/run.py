"""`make extremes`: no request may escape the deadline, the scheduler or the memory limit.

Each case goes to a fresh server with one thread, whose peak resident memory must stay near
--max-memory. A second client keeps asking for a little work: what passes while it waits is a
stretch in which the first gave up no turn. After some seconds the first client leaves, and the work
must stop; the deadline is checked in the same place. Times are the server's processor time, so
other load does not change them, but still this is no part of `make test`.
"""

import argparse
import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from tests.extremes.cases import MODELS, Case, all_cases

MIB = 1 << 20
PATIENCE_SECONDS = 2
# One pass over all that a request holds is never interrupted.
TURN_SECONDS = 0.6
# The rest of a turn, and then freeing what may be millions of JSON values.
STOP_SECONDS = 2 * TURN_SECONDS
# Stacks, the socket's blocks, and huge pages that are only partly used.
SPARE_BYTES = 12 * MIB
MEMORY_LIMITS = (64 * MIB, 1024 * MIB)
EXPECTED_ANSWERS = ("200", "413", "422", "left")
# A few milliseconds: enough to need a turn.
PROBE = json.dumps({"tokens": [1] * 1024, "return": ["pooled"], "model": "tiny"}).encode()


@dataclass
class Usage:
    seconds: float
    peak_bytes: int


def usage_of(pid: int) -> Usage:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return Usage(seconds, int(peak[1]) * 1024 if peak else 0)


def await_port(server: subprocess.Popen[bytes], log: Path) -> int:
    while not (found := re.search(r"listening on .*:(\d+)\n", log.read_text())):
        if server.poll() is not None:
            sys.exit(log.read_text())
        time.sleep(0.005)
    return int(found[1])


def connect(port: int) -> http.client.HTTPConnection:
    return http.client.HTTPConnection("127.0.0.1", port, timeout=600)


def send(connection: http.client.HTTPConnection, path: str, body: bytes) -> str:
    """Reads only a reply's start, unless it is a stream: the rest goes at the client's pace."""
    try:
        connection.request("POST", path, body)
        reply = connection.getresponse()
        if reply.status != 200:
            return f"{reply.status} {json.load(reply)['error']['code']}"
        while reply.getheader("Content-Type") == "text/event-stream" and reply.read(MIB):
            pass
        return "200"
    except (OSError, http.client.HTTPException) as fault:
        return repr(fault)
    finally:
        connection.close()


def is_idle(port: int) -> bool:
    with contextlib.closing(connect(port)) as connection:
        connection.request("GET", "/metrics")
        return b"attnd_memory_used_bytes 0\n" in connection.getresponse().read()


@dataclass
class Outcome:
    answer: str = ""
    longest_turn: float = 0
    after_leaving: float = 0
    n_bytes: int = 0


def watch(pid: int, port: int, path: str, body: bytes) -> Outcome:
    outcome, start, connection = Outcome(), usage_of(pid), connect(port)
    with ThreadPoolExecutor(1) as client:
        answer = client.submit(send, connection, path, body)
        left_at = None
        while not wait([answer], timeout=0.05).done:
            before = usage_of(pid).seconds
            if left_at is None and before - start.seconds > PATIENCE_SECONDS:
                left_at = before
                with contextlib.suppress(OSError, AttributeError):  # it may just have ended
                    connection.sock.shutdown(socket.SHUT_RDWR)
            send(connect(port), "/v1/forward", PROBE)
            outcome.longest_turn = max(outcome.longest_turn, usage_of(pid).seconds - before)
    while not is_idle(port):
        time.sleep(0.05)
    end = usage_of(pid)
    outcome.answer = answer.result() if left_at is None else "left"
    outcome.after_leaving = 0 if left_at is None else end.seconds - left_at
    outcome.n_bytes = end.peak_bytes - start.peak_bytes
    return outcome


def passes(program: str, case: Case, body: bytes, max_memory: int, log: Path) -> bool:
    command = [program, "--port", "0", "--threads", "1", "--log-format", "none"]
    command += ["--timeout", "600", "--max-memory", str(max_memory)]
    command += ["--model", f"m={MODELS / case.model}"] if case.model else []
    with log.open("wb") as file, subprocess.Popen(command, stderr=file) as server:
        try:
            outcome = watch(server.pid, await_port(server, log), case.path, body)
        except OSError as fault:
            outcome = Outcome(repr(fault))
        finally:
            server.kill()
    faults = {
        "ANSWER": not outcome.answer.startswith(EXPECTED_ANSWERS),
        "TURN": outcome.longest_turn > TURN_SECONDS,
        "GOES-ON": outcome.after_leaving > STOP_SECONDS,
        "MEMORY": outcome.n_bytes > max_memory + SPARE_BYTES,
    }
    verdict = " ".join(name for name, holds in faults.items() if holds)
    print(
        f"{verdict or 'ok':7} {case.name:46} turn {outcome.longest_turn:.2f} s, "
        f"went on {outcome.after_leaving:.2f} s, "
        f"{outcome.n_bytes // MIB:4} of {max_memory // MIB:4} MiB: {outcome.answer}",
        flush=True,
    )
    return not verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    arguments = parser.parse_args()
    n_failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for case in (x for x in all_cases() if re.search(arguments.only, x.name)):
            body = json.dumps(case.body(), separators=(",", ":"), ensure_ascii=False).encode()
            for limit in MEMORY_LIMITS:
                n_failed += not passes(arguments.program, case, body, limit, Path(folder, "log"))
    print(f"{n_failed} failed")
    return int(n_failed > 0)


if __name__ == "__main__":
    sys.exit(main())
