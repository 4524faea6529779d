"""A stand-in for huggingface.co and its file store, on loopback, that misbehaves on request.

Like the real hub it redirects small files within itself and large ones to the store.
"""

import hashlib
import ssl
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

Headers = dict[str, str]


def is_large(name: str) -> bool:
    return name.endswith((".safetensors", ".bin"))


def blob_name(name: str, data: bytes) -> str:
    if is_large(name):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


@dataclass
class Reply:
    status: int
    headers: Headers
    body: bytes = b""
    drop_after: int | None = None  # bytes of the body; -1 drops before the status line
    pause: threading.Event | None = None  # half way through the body, until it is set


@dataclass
class Request:
    server: str  # "hub" or "store"
    method: str
    name: str
    authorization: str | None
    range: str | None


# Turns the right reply to a request into the one that is sent.
Fault = Callable[[Reply], Reply]


def answer(status: int, **headers: str) -> Fault:
    return lambda _: Reply(status, {key.replace("_", "-"): text for key, text in headers.items()})


def with_header(key: str, value: str) -> Fault:
    return lambda reply: replace(reply, headers=reply.headers | {key: value})


def drop_after(n_bytes: int) -> Fault:
    return lambda reply: replace(reply, drop_after=n_bytes)


def corrupt(reply: Reply) -> Reply:
    return replace(reply, body=reply.body[::-1])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def do_GET(self) -> None:
        _, *parts = (unquote(part) for part in self.path.split("/"))
        at = parts.index("resolve")
        request = Request(
            self.server.role,
            self.command,
            "/".join(parts[at + 2 :]),
            self.headers["Authorization"],
            self.headers["Range"],
        )
        self.send(self.server.hub.answer(request, "/".join(parts[:at]), parts[at + 1]))

    do_HEAD = do_GET

    def send(self, reply: Reply) -> None:
        self.close_connection = reply.drop_after is not None
        if reply.drop_after == -1:
            return
        self.send_response(reply.status)
        is_sized = self.server.hub.gives_sizes or self.command == "GET"
        length = {"Content-Length": str(len(reply.body))} if is_sized else {}
        for key, value in (length | reply.headers).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            body = reply.body[: reply.drop_after]
            self.wfile.write(body[: len(body) // 2])
            if reply.pause:
                reply.pause.wait()
            self.wfile.write(body[len(body) // 2 :])

    def handle(self) -> None:
        try:
            super().handle()
        except (ConnectionError, ssl.SSLError):  # clients are killed, and refuse what we send
            self.close_connection = True

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, hub: "MockHub", role: str, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub, self.role = hub, role
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class MockHub:
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.is_mirror = False  # sends every file itself, and gives no error codes
        self.token: str | None = None  # needed, if set
        self.etag: Callable[[str, bytes], str] = blob_name  # of a file's name and content
        self.gives_sizes = True
        self.requests: list[Request] = []
        self._commits: dict[str, dict[str, bytes]] = {}
        self._revisions: dict[str, dict[str, str]] = {}
        self._faults: dict[tuple[str, str], list[Fault]] = defaultdict(list)
        self._servers = [Server(self, "hub", tls), Server(self, "store", tls)]
        self.url, self.store_url = (server.url for server in self._servers)

    def close(self) -> None:
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def publish(self, repository: str, files: dict[str, bytes], revision: str = "main") -> str:
        """Returns the new commit."""
        commit = hashlib.sha1(b"%d" % len(self._commits)).hexdigest()
        self._commits[commit] = files
        self._revisions.setdefault(repository, {}).update({revision: commit, commit: commit})
        return commit

    def misbehave(self, method: str, name: str, *faults: Fault) -> None:
        """Each fault is used once: on a HEAD's first reply, or on a GET's reply with the data."""
        self._faults[method, name] += faults

    def downloads(self, name: str) -> list[Request]:
        """The requests that the store got for a large file."""
        return [r for r in self.requests if (r.server, r.method, r.name) == ("store", "GET", name)]

    def answer(self, request: Request, repository: str, revision: str) -> Reply:
        self.requests.append(request)
        reply = self._right_reply(request, repository, revision)
        faults = self._faults[request.method, request.name]
        if faults and (request.method == "HEAD" or reply.status < 300):
            return faults.pop(0)(reply)
        return reply

    def _refusal(self, status: int, code: str, headers: Headers | None = None) -> Reply:
        if self.is_mirror:
            return Reply(404, {})
        return Reply(status, {"X-Error-Code": code} | (headers or {}), b"No.")

    def _right_reply(self, request: Request, repository: str, revision: str) -> Reply:
        is_redirected = repository.startswith("cache/")
        repository = repository.removeprefix("cache/")
        if repository not in self._revisions:
            return self._refusal(401, "RepoNotFound")
        if (
            self.token
            and request.server == "hub"
            and request.authorization != f"Bearer {self.token}"
        ):
            return self._refusal(401, "GatedRepo")
        if (commit := self._revisions[repository].get(revision)) is None:
            return self._refusal(404, "RevisionNotFound")
        headers = {"X-Repo-Commit": commit}
        if (data := self._commits[commit].get(request.name)) is None:
            return self._refusal(404, "EntryNotFound", headers)

        etag = f'"{self.etag(request.name, data)}"'
        if request.server == "store":
            headers = {"ETag": '"of-the-store"'}
        elif is_redirected or self.is_mirror:
            headers["ETag"] = f"W/{etag}"
        else:
            path = f"{repository}/resolve/{commit}/{quote(request.name)}"
            headers["X-Linked-ETag"] = etag
            if not is_large(request.name):
                return Reply(307, headers | {"Location": f"/cache/{path}"}, b"Moved.")
            headers["X-Linked-Size"] = str(len(data))
            return Reply(302, headers | {"Location": f"{self.store_url}/{path}"}, b"Found.")

        if request.range is None:
            return Reply(200, headers, data)
        start = int(request.range.removeprefix("bytes=").removesuffix("-"))
        headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        return Reply(206, headers, data[start:])
