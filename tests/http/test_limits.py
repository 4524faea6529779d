"""Each limit on a request, just below and just above."""

from bisect import bisect_left

import pytest

MIB = 1 << 20


def padded(size):
    return b'{"tokens": [1]}'.ljust(size)


def nested(depth):
    """The object is one level, and its tensor the rest."""
    return b'{"input": %s1, 2%s}' % (b"[" * (depth - 1), b"]" * (depth - 1))


def rows(n_rows, n_tokens):
    return {"tokens": [[1] * n_tokens] * n_rows, "return": ["pooled"]}


def assert_refused(reply, flag):
    assert reply.status == 413, reply.body[:400]
    assert flag in reply.error["message"] and len(reply.body) < 1024


@pytest.mark.parametrize(
    "flags, path, below, above",
    [
        (["--max-body", "1KiB"], "/v1/forward", padded(1024), padded(1025)),
        (["--max-depth", 4], "/v1/layer-norm", nested(4), nested(5)),
        (["--max-batch", 3], "/v1/forward", rows(3, 2), rows(4, 2)),
        (["--max-tokens", 9], "/v1/forward", rows(2, 9), rows(2, 10)),
        (
            ["--max-values", 100],
            "/v1/positional-encoding",
            {"length": 100, "d_model": 1},
            {"length": 101, "d_model": 1},
        ),
        # torch.nn gives tiny 770: 80 in its embedding, 600 in its layer and 90 in its head.
        (
            ["--max-parameters", 770],
            "/v1/forward",
            {"config": {}, "tokens": [1]},
            {"config": {"vocab_size": 11}, "tokens": [1]},
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_flag_sets_its_limit(serve, flags, path, below, above):
    server = serve(*flags)
    assert server.post(path, below).status == 200
    assert_refused(server.post(path, above), flags[0])
    assert server.get("/health").status == 200


@pytest.mark.parametrize("flag", ["--max-memory", "--memory-budget"])
def test_a_memory_limit_falls_where_the_tensors_stop_fitting(serve, flag):
    server = serve(flag, "8MiB")

    def ask(length):
        """A position is 4 KiB of the result, so 2,048 would leave no room for anything else."""
        body = {"length": length, "d_model": 1024, "encoding": "safetensors"}
        server.await_metric("attnd_memory_used_bytes", 0)
        return server.post("/v1/positional-encoding", body)

    first_refused = bisect_left(range(4096), True, lo=1, key=lambda n: ask(n).status != 200)
    assert 1700 < first_refused < 2048  # held once, beside an arena's block of 1 MiB
    assert ask(first_refused - 1).status == 200
    assert_refused(ask(first_refused), flag)


def test_the_default_body(server):
    assert server.post("/v1/forward", padded(32 * MIB)).status == 200
    assert_refused(server.post("/v1/forward", padded(32 * MIB + 1)), "--max-body")


def test_the_default_depth(server):
    assert server.post("/v1/layer-norm", nested(32)).status == 422  # read, but of too high a rank
    assert_refused(server.post("/v1/layer-norm", nested(33)), "--max-depth")


def test_the_default_batch(server):
    assert server.post("/v1/forward", rows(256, 1)).status == 200
    assert_refused(server.post("/v1/forward", rows(257, 1)), "--max-batch")


def test_the_default_tokens(server):
    cheaply = {"masks": {"window": 2}}
    assert server.post("/v1/forward", rows(1, 16384) | cheaply).status == 200
    assert_refused(server.post("/v1/forward", rows(1, 16385) | cheaply), "--max-tokens")


@pytest.mark.parametrize(
    "flag, others, path, below, above",
    [
        (
            "--max-values",
            [],
            "/v1/positional-encoding",
            {"length": 8192, "d_model": 8192},
            {"length": 8321, "d_model": 8065},  # one more
        ),
        # 600 in the layer and 17 for each token: 11 short of the limit, and 6 past it.
        (
            "--max-parameters",
            [],
            "/v1/forward",
            {"config": {"vocab_size": 15_790_285}, "tokens": [1]},
            {"config": {"vocab_size": 15_790_286}, "tokens": [1]},
        ),
        # The result alone is 1 MiB short of the limit, and 64 KiB past it.
        (
            "--max-memory",
            ["--max-values", "1G"],
            "/v1/positional-encoding",
            {"length": 16384, "d_model": 32752},
            {"length": 16384, "d_model": 32769},
        ),
    ],
    ids=lambda value: value if str(value).startswith("--") else "",
)
def test_a_default_that_is_too_costly_to_serve(serve, flag, others, path, below, above):
    """The budget is checked last, so a request that it stops has passed the limit."""
    server = serve("--memory-budget", "8MiB", *others)
    assert_refused(server.post(path, below), "--memory-budget")
    assert_refused(server.post(path, above), flag)


@pytest.mark.parametrize(
    "headers", [b"Content-Length: 33554433\r\nExpect: 100-continue", b"Content-Length: 9999999999"]
)
def test_a_body_is_refused_before_it_is_sent(server, headers):
    wire = server.connect().send(b"POST /v1/forward HTTP/1.1\r\nHost: test\r\n%s\r\n\r\n" % headers)
    assert_refused(wire.reply(), "--max-body")


@pytest.mark.parametrize("size, status", [(1024, 200), (1025, 413), (4 * MIB, 413)])
def test_a_chunked_body_is_measured_as_it_comes(serve, size, status):
    wire = serve("--max-body", 1024).connect()
    wire.send(b"POST /v1/forward HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n")
    assert wire.send(b"%x\r\n%s\r\n0\r\n\r\n" % (size, padded(size))).reply().status == status
    assert wire.post("/v1/forward", {"tokens": [1]}).reply().status == 200


def test_a_body_that_can_never_fit_is_not_told_to_retry(serve):
    server = serve("--memory-budget", "2MiB")
    assert_refused(server.post("/v1/forward", padded(2 * MIB + 1)), "--memory-budget")


def test_nor_is_one_that_leaves_no_room_for_its_own_work(serve):
    server = serve("--memory-budget", "8MiB")
    body = b'{"length": 384, "d_model": 1024, "encoding": "safetensors"}'
    assert server.post("/v1/positional-encoding", body).status == 200
    server.await_metric("attnd_memory_used_bytes", 0)
    assert_refused(server.post("/v1/positional-encoding", body.ljust(7 * MIB)), "--memory-budget")


@pytest.mark.parametrize("n_mib", [4, 5, 6, 7])
def test_a_chunked_body_keeps_no_more_of_the_budget_than_its_size(serve, n_mib):
    """Its buffer doubles as it comes, which may take all that its own work needs."""
    wire = serve("--memory-budget", "8MiB").connect()
    wire.send(b"POST /v1/forward HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n")
    wire.send(b"%x\r\n%s\r\n0\r\n\r\n" % (n_mib * MIB, padded(n_mib * MIB)))
    assert wire.reply().status == 200


DEEP = {"layers": 1024, "architecture": "encoder-decoder", "d_model": 1, "heads": 1}
OVERFLOW = [{"at": "embed", "op": "scale", "value": 3e38}] * 2


def test_a_replys_tree_counts_as_memory(serve):
    """Each step of a trace is an object of some hundred bytes, and there are 38,000."""
    server = serve("--max-memory", "16M")
    assert server.post("/v1/forward", {"config": DEEP, "tokens": [1], "return": []}).status == 200
    trace = {"config": DEEP, "tokens": [1], "return": ["trace"]}
    assert_refused(server.post("/v1/forward", trace), "--max-memory")
    server.await_metric("attnd_memory_used_bytes", 0)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (
            "/v1/generate",
            {
                "config": {"architecture": "decoder", "vocab_size": 99, "eos_id": 90},
                "tokens": [[1]] * 100,
                "max_new_tokens": 150,
                "return": ["attention"],
                "select": {"positions": [0]},
            },
        ),
        ("/v1/forward", {"config": DEEP, "tokens": [1], "activations": ["*.*.*.*"]}),
        (
            "/v1/forward",
            {
                "config": {"vocab_size": 5000, "d_model": 2},
                "tokens": [1] * 100,
                "return": ["predictions"],
                "top_k": 5000,
                "decimals": 1,
            },
        ),
    ],
    ids=["history", "activations", "predictions"],
)
def test_what_will_not_fit_is_refused_before_the_work(serve, path, body):
    """With edits that overflow, any work ends in a 422. So a 413 came before it."""

    def is_refused(fields, mib):
        return serve("--max-memory", mib * MIB).post(path, body | fields).status == 413

    least = bisect_left(range(64), True, 1, key=lambda n: not is_refused({"edits": OVERFLOW}, n))
    assert 8 < least < 64
    assert not is_refused({}, least + least // 4)
