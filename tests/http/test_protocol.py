"""HTTP itself: framing, methods, streaming and compression."""

import gzip
import json

import numpy as np
import pytest

TINY = {"tokens": [[1, 2, 3, 4]], "masks": {"causal": True}}
STREAM = {"config": {"architecture": "decoder"}, "tokens": [1], "max_new_tokens": 5, "stream": True}
HEALTH = b"GET /health HTTP/1.1\r\nHost: test\r\n\r\n"
GZIP = {"Accept-Encoding": "gzip"}


def encoding_of(length, **more):
    return {"length": length, "d_model": 64, **more}


def assert_is_encoding(values, length):
    angles = np.arange(length)[:, None] / 10000 ** (np.arange(0, 64, 2) / 64)
    expected = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(length, 64)
    np.testing.assert_allclose(values, expected, atol=2e-3)


def test_a_small_reply_has_a_length_and_keeps_the_connection(server):
    wire = server.connect()
    for _ in range(3):
        reply = wire.post("/v1/forward", TINY).reply()
        assert int(reply.headers["Content-Length"]) == len(reply.body)
        row = reply.json()["attention"][0][0][0][1]
        assert row == pytest.approx([0.4523997, 0.5476003, 0, 0], abs=1e-6)
    assert wire.post("/nowhere", TINY).reply().status == 404
    assert wire.send(HEALTH).reply().status == 200


def test_pipelined_requests_are_all_answered(server):
    wire = server.connect().send(2 * HEALTH + b"GET /health HTTP/1.0\r\n\r\n")
    assert wire.read_to_end().count(b"HTTP/1.1 200 OK") == 3


@pytest.mark.parametrize("length", [1, 20, 30, 500, 800, 8000])
def test_replies_of_every_size_arrive_whole(server, length):
    wire = server.connect()
    reply = wire.post("/v1/positional-encoding", encoding_of(length)).reply()
    assert_is_encoding(reply.json()["output"], length)

    body = encoding_of(length, encoding="safetensors")
    data = wire.post("/v1/positional-encoding", body).reply().body
    values = np.frombuffer(data[8 + int.from_bytes(data[:8], "little") :], "<f4")
    assert_is_encoding(values.reshape(length, 64), length)
    assert wire.send(HEALTH).reply().status == 200


def test_http_1_0_gets_a_large_reply_without_chunks(server):
    body = json.dumps(encoding_of(4000)).encode()
    head = b"POST /v1/positional-encoding HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % len(body)
    headers, data = server.connect().send(head + body).read_to_end().split(b"\r\n\r\n", 1)
    assert b"chunked" not in headers
    assert_is_encoding(json.loads(data)["output"], 4000)


def test_a_chunked_body_is_put_together(server):
    wire = server.connect()
    wire.send(b"POST /v1/forward HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n")
    for piece in (b'{"tok', b'ens": [1,', b" " * 100_000, b"2]}", b""):
        wire.send(b"%x\r\n%s\r\n" % (len(piece), piece))
    assert wire.reply().json()["tokens"] == [[1, 2]]


def test_expect_is_told_to_continue(server):
    wire = server.connect().send(b"POST /v1/forward HTTP/1.1\r\nHost: test\r\n")
    wire.send(b"Content-Length: 14\r\nExpect: 100-continue\r\n\r\n")
    assert wire.socket.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    assert wire.send(b'{"tokens":[1]}').reply().status == 200


@pytest.mark.parametrize("path", [b"/health", b"/openapi.json", b"/metrics", b"/v1/forward", b"/x"])
def test_head_sends_nothing_after_its_headers(serve, path):
    wire = serve("--compress", "always").connect()
    wire.send(b"HEAD %s HTTP/1.1\r\nHost: test\r\nAccept-Encoding: gzip\r\n\r\n" % path)
    first, rest = wire.send(b"GET /health HTTP/1.0\r\n\r\n").read_to_end().split(b"\r\n\r\n", 1)
    assert b"Content-Length: " in first and b"Content-Length: 0" not in first
    assert rest.startswith(b"HTTP/1.1 200 OK")


@pytest.mark.parametrize(
    "method, path, allowed",
    [
        ("GET", "/v1/forward", "POST, OPTIONS"),
        ("POST", "/health", "GET, HEAD, OPTIONS"),
        ("DELETE", "/metrics", "GET, HEAD, OPTIONS"),
    ],
)
def test_a_wrong_method_is_told_the_right_one(server, method, path, allowed):
    reply = server.request(method, path)
    assert (reply.status, reply.headers["Allow"]) == (405, allowed)
    assert allowed.split(",")[0] in reply.error["message"]


def assert_malformed(reply, code):
    """libmicrohttpd 1.0 refuses some of these itself, so that they never get a request id."""
    if "X-Request-Id" in reply.headers:
        assert (reply.status, reply.error["code"]) == (400, code)
    else:
        assert reply.status in (400, 501)


def test_odd_paths(server):
    assert_malformed(server.get("/health%00x"), "invalid_path")
    assert server.get("/he%61lth?probe=%00").status == 200
    reply = server.get("/x%0d%0aInjected:%20yes%ff")
    assert reply.status == 404 and reply.error["message"] and "Injected" not in reply.headers


@pytest.mark.parametrize(
    "headers, code",
    [
        (b"Content-Length: 5\r\nTransfer-Encoding: chunked", "ambiguous_length"),
        (b"Content-Length: 5\r\nContent-Length: 6", "ambiguous_length"),
        (b"Transfer-Encoding: gzip, chunked", "unsupported_encoding"),
    ],
)
def test_doubtful_framing_ends_the_connection(server, headers, code):
    wire = server.connect().send(b"POST /v1/forward HTTP/1.1\r\nHost: test\r\n%s\r\n\r\n" % headers)
    assert_malformed(wire.reply(), code)
    assert wire.read_to_end() == b""


def test_a_compressed_body_is_explained(server):
    reply = server.post("/v1/forward", gzip.compress(b"{}"), {"Content-Encoding": "gzip"})
    assert (reply.status, reply.error["code"]) == (400, "unsupported_encoding")


@pytest.mark.parametrize(
    "text",
    [
        b"hello\r\n\r\n",
        b"GET \r\n\r\n",
        b"GET /health HTTP/9.9\r\n\r\n",
        b"GET /health HTTP/1.1\r\nno colon\r\n\r\n",
        b"POST /v1/forward HTTP/1.1\r\nHost: test\r\nContent-Length: -1\r\n\r\n",
        b"POST /v1/forward HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"GET /health HTTP/1.1\r\nCookie: " + b"x" * 40_000 + b"\r\n\r\n",
    ],
    ids=range(7),
)
def test_what_is_not_http_harms_nothing(server, text):
    assert b" 200 " not in server.connect().send(text).read_to_end()
    assert server.get("/health").status == 200


def test_events_pass_unbuffered(serve):
    reply = serve("--compress", "always").post("/v1/generate", STREAM, GZIP)
    assert reply.headers["Content-Type"].startswith("text/event-stream")
    assert reply.headers["X-Accel-Buffering"] == "no" and "Content-Encoding" not in reply.headers
    assert reply.body.count(b"data: ") >= 6 and reply.body.endswith(b"data: [DONE]\n\n")


def test_nothing_is_compressed_on_loopback_by_default(server):
    assert "Content-Encoding" not in server.get("/openapi.json", GZIP).headers


@pytest.mark.parametrize("length", [10, 8000])
def test_compression_changes_no_byte(serve, length):
    server = serve("--compress", "always")
    plain = server.post("/v1/positional-encoding", encoding_of(length))
    packed = server.post("/v1/positional-encoding", encoding_of(length), GZIP)
    assert "Content-Encoding" not in plain.headers
    assert packed.headers["Content-Encoding"] == "gzip"
    assert plain.headers["Vary"] == packed.headers["Vary"] == "Accept-Encoding"
    assert gzip.decompress(packed.body) == plain.body and len(packed.body) < len(plain.body)


def test_short_and_binary_replies_are_not_compressed(serve):
    server = serve("--compress", "always")
    binary = server.post("/v1/positional-encoding", encoding_of(99, encoding="safetensors"), GZIP)
    assert binary.status == 200 and "Content-Encoding" not in binary.headers
    assert "Content-Encoding" not in server.post("/v1/forward", b"{", GZIP).headers
