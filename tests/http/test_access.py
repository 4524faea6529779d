"""The key and CORS."""

import pytest

KEY = "s3cret-Key"
BODY = {"tokens": [1, 2]}
SITE = "https://app.example.org"
PREFLIGHT = {
    "Origin": SITE,
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization, content-type, x-stainless-os",
}


@pytest.fixture(scope="module")
def locked(serve_for_module):
    return serve_for_module("--api-key", KEY)


@pytest.mark.parametrize("value", [f"Bearer {KEY}", f"bearer  {KEY} "])
def test_the_key_opens(locked, value):
    assert locked.post("/v1/forward", BODY, {"Authorization": value}).status == 200
    assert locked.get("/metrics", {"Authorization": value}).status == 200


@pytest.mark.parametrize(
    "value",
    [
        "",
        "Bearer ",
        KEY,
        f"Basic {KEY}",
        f"Bearer {KEY[:-1]}",
        f"Bearer {KEY}x",
        "Bearer " + KEY * 99,
    ],
    ids=range(7),
)
def test_nothing_else_does(locked, value):
    reply = locked.post("/v1/forward", BODY, {"Authorization": value})
    assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert "Authorization" in reply.error["message"] and KEY[:-1] not in reply.body.decode()


def test_what_needs_the_key(locked):
    for path in ("/v1/models", "/v1/models/tiny", "/v1/%6dodels", "/metrics"):
        assert locked.get(path).status == 401
    for path in ("/health", "/openapi.json", "/"):
        assert locked.get(path).status == 200


def test_a_large_body_without_the_key_still_gets_its_answer(locked):
    assert locked.post("/v1/forward", b" " * (20 << 20)).status == 401


def test_the_key_can_come_from_a_file(serve, tmp_path):
    (tmp_path / "key").write_text(KEY + "\r\n")
    server = serve(env={"ATTND_API_KEY_FILE": str(tmp_path / "key")})
    assert server.get("/v1/models").status == 401
    assert server.get("/v1/models", {"Authorization": f"Bearer {KEY}"}).status == 200


def test_an_empty_key_file_does_not_leave_the_server_open(attnd, tmp_path):
    (tmp_path / "key").write_text("\n")
    result = attnd("--port", 0, "--api-key-file", tmp_path / "key")
    assert result.returncode == 1 and "--api-key-file" in result.stderr


@pytest.mark.parametrize("path", ["/v1/forward", "/v1/misspelt"])
def test_a_preflight_needs_no_key_and_allows_the_headers_asked_for(locked, path):
    reply = locked.request("OPTIONS", path, headers=PREFLIGHT)
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (204, "*")
    assert "POST" in reply.headers["Access-Control-Allow-Methods"]
    allowed = reply.headers["Access-Control-Allow-Headers"]
    assert allowed == PREFLIGHT["Access-Control-Request-Headers"]


def test_a_page_can_read_errors_and_our_headers(locked):
    reply = locked.post("/v1/forward", BODY, {"Origin": SITE})
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (401, "*")
    exposed = set(reply.headers["Access-Control-Expose-Headers"].split(", "))
    assert exposed >= {"X-Request-Id", "Server-Timing", "Retry-After"}


def test_origins_can_be_listed(serve):
    server = serve(env={"ATTND_CORS_ORIGIN": f"http://localhost:5173,{SITE}"})
    for method in ("OPTIONS", "GET"):
        for origin, granted in [(SITE, SITE), (SITE + ".evil.test", None), ("null", None)]:
            headers = server.request(method, "/health", headers={"Origin": origin}).headers
            assert headers["Access-Control-Allow-Origin"] == granted
            assert headers["Vary"] == "Origin"


def test_cors_can_be_turned_off(serve):
    server = serve("--cors-origin", "none")
    for origin in (SITE, "none"):
        assert (
            "Access-Control-Allow-Origin" not in server.get("/health", {"Origin": origin}).headers
        )
