"""The viewer's files are compiled in and served as they are."""

import gzip

from conftest import ROOT

WEB = ROOT / "server/web"
TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
FILES = {
    "/" if file == WEB / "index.html" else f"/viewer/{file.relative_to(WEB)}": file
    for file in WEB.rglob("*")
    if file.suffix in TYPES and "node_modules" not in file.parts and ".config." not in file.name
}


def test_each_file_is_served_under_a_strict_policy(serve):
    server = serve("--api-key", "unneeded", "--compress", "always")
    assert server.get("/?state=in-the-url").status == 200
    for path, file in FILES.items():
        reply = server.get(path)
        assert reply.body == file.read_bytes()
        assert reply.headers.get_content_type() == TYPES[file.suffix]
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        policy = reply.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none';") and "unsafe" not in policy

        wire = server.connect()
        for tag, status in [(reply.headers["ETag"], 304), ('"stale"', 200)]:
            wire.send(f"GET {path} HTTP/1.1\r\nHost: test\r\nIf-None-Match: {tag}\r\n\r\n".encode())
            assert wire.reply().status == status
        packed = server.get(path, {"Accept-Encoding": "gzip"})
        assert len(reply.body) < 1024 or gzip.decompress(packed.body) == reply.body
        assert server.post(path, b"").status == 405


def test_nothing_else_is(server):
    for path in ("/viewer/", "/viewer/absent.js", "/viewer/../rules.mk", "/viewer/%2e%2e/main.c"):
        reply = server.get(path)
        assert reply.status == 404 and reply.error["message"]
