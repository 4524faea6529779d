"""--chat-template, and a model whose own template is broken."""

import shutil

import pytest

HI = {"messages": [{"role": "user", "content": "hi"}]}


@pytest.fixture
def broken(tmp_path, models):
    folder = shutil.copytree(models / "llama", tmp_path / "model")
    (folder / "chat_template.jinja").write_text("\n{% for m in messages %}")
    return folder


def test_a_broken_template_is_a_warning(serve, broken):
    server = serve("--model", f"m={broken}")
    assert "m: its chat template (chat_template.jinja) cannot be used: line 2" in server.log()
    assert server.post("/v1/tokenize", HI).json()["error"]["code"] == "unsupported_template"
    assert server.post("/v1/tokenize", {"text": "hi"}).status == 200


def test_the_flag_serves_every_loaded_model(serve, broken, models, tmp_path):
    file = tmp_path / "mine.jinja"
    file.write_text("[{{ messages[0].content }}]\n")
    flags = ["--model", f"a={broken}", "--model", f"b={models / 'gpt2'}"]
    server = serve(*flags, "--chat-template", str(file))
    assert "warning" not in server.log()
    for name in "ab":
        assert server.post("/v1/tokenize", HI | {"model": name}).json()["prompt"] == "[hi]"
    listed = server.get("/v1/models").json()["data"]
    assert [model["id"] for model in listed if model["chat"]] == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "mine.jinja"),
        (b"", "never reads `messages`"),
        (b"\n{{ messages", "line 2: expected `}}`"),
        ("{{ messages }}".encode("utf-16"), "not UTF-8"),
        (b'{"chat_template": "{{ messages }}"}', "it is JSON"),
        (b'{"chat_template": "{{ messages[0][\\"role\\"] }}"}', "it is JSON"),
    ],
)
def test_a_wrong_file_stops_start_up(attnd, tmp_path, content, words):
    file = tmp_path / "mine.jinja"
    if content is not None:
        file.write_bytes(content)
    result = attnd("--port", "0", "--chat-template", str(file))
    assert result.returncode != 0
    assert "--chat-template" in result.stderr
    assert words in result.stderr
