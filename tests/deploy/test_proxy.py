"""Real nginx on docker/nginx.conf, before two replicas on loopback. Run by `make proxy-test`."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
from collections import Counter
from http.client import HTTPException, IncompleteRead
from pathlib import Path

import pytest

from tests.deploy.client import EXAMPLE, connect, post, wait_until

NGINX = os.environ.get("NGINX") or shutil.which("nginx") or "/usr/sbin/nginx"
N_CLIENTS = 8
MAX_REQUESTS = 20_000  # of each client
# Long enough that a signal usually finds one being computed, or its reply being sent.
HEAVY = {"config": {"d_model": 64, "heads": 4, "layers": 2}, "tokens": [[1, 2, 3, 4] * 16]}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start(command, port, **options):
    process = subprocess.Popen(command, **options)
    wait_until(lambda: is_listening(port) or process.poll() is not None)
    assert process.poll() is None
    return process


class Replica:
    def __init__(self):
        self.port = free_port()
        self.start()

    def start(self):
        command = [os.environ["ATTND"], "--port", str(self.port), "--threads", "1"]
        self.process = start(
            [*command, "--log-format", "none"], self.port, stderr=subprocess.DEVNULL
        )

    def stop(self, signal_number):
        self.process.send_signal(signal_number)
        return self.process.wait()


class Proxy:
    """The shipped configuration, with only its addresses changed."""

    def __init__(self, folder, ports):
        self.port, self.log = free_port(), folder / "access.log"
        servers = "".join(rf"server 127.0.0.1:{port} \1;" for port in ports)
        text = Path("docker/nginx.conf").read_text()
        for pattern, replacement in [
            (r"resolver 127\S+ .*;\s*server attnd:8080 resolve (.*);", servers),
            ("listen 8080;", f"listen 127.0.0.1:{self.port};"),
        ]:
            text, count = re.subn(pattern, replacement, text)
            assert count == 1, pattern
        config = folder / "nginx.conf"
        config.write_text(text)
        with self.log.open("w") as log, (folder / "error.log").open("w") as errors:
            command = [NGINX, "-p", folder, "-e", "stderr", "-c", config]
            # As root its workers would become a user who may not enter the test's folder.
            command += ["-g", "user root;"] if os.geteuid() == 0 else []
            self.process = start(command, self.port, stdout=log, stderr=errors)

    def close(self):
        self.process.terminate()
        self.process.wait()

    def count_retried(self):
        return len(re.findall(r"answers=\[[^]]+, 200]", self.log.read_text()))


@pytest.fixture
def replicas():
    replicas = [Replica(), Replica()]
    yield replicas
    for replica in replicas:
        replica.stop(signal.SIGKILL)


@pytest.fixture
def proxy(tmp_path, replicas):
    with contextlib.closing(Proxy(tmp_path, [replica.port for replica in replicas])) as proxy:
        yield proxy


class Load:
    """Clients that never retry, and compare every reply with a replica's own."""

    def __init__(self, proxy, replica):
        self.port, self.outcomes, self.is_over = proxy.port, [], False
        self.cases = [
            (body, post(connect(replica.port), "/v1/forward", body).read())
            for body in (EXAMPLE, HEAVY)
        ]
        self.threads = [threading.Thread(target=self.work) for _ in range(N_CLIENTS)]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.is_over = True
        for thread in self.threads:
            thread.join()

    def work(self):
        with contextlib.closing(connect(self.port)) as connection:
            for i in range(MAX_REQUESTS):
                if self.is_over:
                    return
                self.outcomes.append(self.ask(connection, *self.cases[i % len(self.cases)]))

    def ask(self, connection, body, expected):
        try:
            reply = post(connection, "/v1/forward", body)
            return "right" if reply.read() == expected else f"wrong, with {reply.status}"
        except (OSError, HTTPException) as error:
            connection.close()
            return "cut off" if isinstance(error, IncompleteRead) else repr(error)

    def run_for(self, n_requests):
        goal = len(self.outcomes) + n_requests
        wait_until(lambda: len(self.outcomes) >= goal)


def test_restarting_each_replica_in_turn_loses_no_request(proxy, replicas):
    with Load(proxy, replicas[0]) as load:
        for replica in replicas * 5:
            load.run_for(100)
            assert replica.stop(signal.SIGTERM) == 0
            load.run_for(100)
            replica.start()
    print(f"\n10 restarts: {Counter(load.outcomes)}; nginx retried {proxy.count_retried()}")
    assert set(load.outcomes) == {"right"}
    assert proxy.count_retried() > 0


def test_killing_a_replica_loses_only_replies_that_had_begun(proxy, replicas):
    with Load(proxy, replicas[0]) as load:
        for replica in replicas * 5:
            load.run_for(100)
            # Frozen first, so that it is sure to die with requests in hand.
            replica.process.send_signal(signal.SIGSTOP)
            load.run_for(20)
            replica.stop(signal.SIGKILL)
            load.run_for(100)
            replica.start()
    print(f"\n10 kills: {Counter(load.outcomes)}; nginx retried {proxy.count_retried()}")
    assert set(load.outcomes) <= {"right", "cut off"}
    assert load.outcomes.count("cut off") <= 10 * N_CLIENTS
    assert proxy.count_retried() > 0


def test_a_large_body_passes_and_attnd_refuses_a_larger_one(proxy):
    for n_mebibytes, status in [(31, 200), (33, 413)]:
        connection = connect(proxy.port)
        connection.request("POST", "/v1/forward", json.dumps(EXAMPLE).ljust(n_mebibytes << 20))
        reply = connection.getresponse()
        assert reply.status == status
        assert (b"--max-body" in reply.read()) == (status == 413)


def receive_until(peer, mark):
    data = b""
    while mark not in data:
        piece = peer.recv(1 << 16)
        assert piece, data
        data += piece
    return data


def test_each_event_of_a_stream_arrives_before_the_next_is_sent(tmp_path, replicas):
    """The test stands between nginx and a replica, and lets one event through at a time."""
    body = {
        "config": {"architecture": "decoder"},
        "tokens": [1],
        "max_new_tokens": 8,
        "stream": True,
    }
    with (
        socket.create_server(("127.0.0.1", 0)) as relay,
        contextlib.closing(Proxy(tmp_path, [relay.getsockname()[1]])) as proxy,
        socket.create_connection(("127.0.0.1", replicas[0].port)) as replica,
    ):
        client = connect(proxy.port)
        client.request("POST", "/v1/generate", json.dumps(body))
        with relay.accept()[0] as nginx:
            replica.sendall(receive_until(nginx, json.dumps(body).encode()))
            *pieces, _ = receive_until(replica, b"[DONE]\n\n").split(b"\n\n")
            reply, events = None, []
            for piece in pieces:
                nginx.sendall(piece + b"\n\n")
                reply = reply or client.getresponse()
                events.append(reply.readline() + reply.readline())
    assert len(events) > body["max_new_tokens"]
    assert all(event.startswith(b"data: {") for event in events[:-1])
    assert events[-1] == b"data: [DONE]\n\n"
