"""OpenAI's routes stand behind the key, and count in the metrics and the log, as any other does."""

import json

import pytest

KEY = {"Authorization": "Bearer sesame"}
ASKS = {
    "/v1/completions": {"prompt": "the cat"},
    "/v1/chat/completions": {"messages": [{"role": "user", "content": "the cat"}]},
}


@pytest.mark.parametrize("path", ASKS)
def test_a_stream_needs_the_key_and_is_counted(serve, models, path):
    template = models.parent / "chat/plain.jinja"
    flags = ["--chat-template", template, "--api-key", "sesame", "--log-format", "json"]
    server = serve("--model", f"m={models / 'llama'}", *flags)
    request = ASKS[path] | {"max_tokens": 3, "n": 2, "stream": True}
    request["stream_options"] = {"include_usage": True}
    assert server.post(path, request).error["code"] == "missing_api_key"

    reply = server.post(path, request, KEY)
    assert reply.headers.get_content_type() == "text/event-stream"
    *_, last, done = (line.removeprefix(b"data: ") for line in reply.body.split(b"\n\n") if line)
    usage = json.loads(last)["usage"]
    assert done == b"[DONE]"
    logged = json.loads(server.await_log('"status":200'))
    assert (logged["route"], logged["model"]) == (path, "m")
    assert logged["tokens"] == usage["prompt_tokens"]
    assert logged["generated"] == usage["completion_tokens"]
    assert f'{{route="{path}",status="200"}} 1' in server.get("/metrics", KEY).body.decode()
