"""`attnd call`, which must answer as a server does."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import time

import pytest
from conftest import PATIENCE, PROGRAM, environment

FORWARD = {"tokens": [1, 2, 3]}
LINE = json.dumps(FORWARD).encode()
DATE = {"model": "dates", "text": "3 May 2021"}
BINARY = {**FORWARD, "encoding": "safetensors"}


def start(*arguments, env=None, **streams):
    streams = {**dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE), **streams}
    return subprocess.Popen(
        [PROGRAM, "call", *map(str, arguments)], env=environment(env), **streams
    )


def call(*arguments, given=None, **settings):
    """The exit status, standard output and standard error."""
    process = start(*arguments, **settings)
    out, said = process.communicate(given, PATIENCE)
    return process.returncode, out, (said or b"").decode()


def on_terminal(streams, *arguments, typed=b"", **others):
    """The exit status, and what a terminal gets when it is each of `streams`."""
    ours, theirs = pty.openpty()
    process = start(*arguments, **dict.fromkeys(streams, theirs), **others)
    os.close(theirs)
    os.write(ours, typed)
    shown = b""
    with contextlib.suppress(OSError):  # which is how a terminal ends
        while piece := os.read(ours, 1 << 16):
            shown += piece
    os.close(ours)
    process.communicate(timeout=PATIENCE)
    return process.returncode, shown


@pytest.fixture(scope="module")
def reply(server):
    return server.post("/v1/forward", FORWARD).body


@pytest.mark.parametrize("route", ["forward", "/forward", "v1/forward", "/v1/forward"])
def test_one_reply_is_the_servers(reply, route):
    assert call(route, json.dumps(FORWARD)) == (0, reply, "")


def test_flags_stand_anywhere_and_only_those_that_apply_have_variables(serve, models, tmp_path):
    model, body = f"m={models / 'gpt2'}", {"text": "Hi"}
    expected = (0, serve("--model", model).post("/v1/forward", body).body, "")
    (tmp_path / "request").write_text(json.dumps(body, indent=2), "utf-8-sig")
    assert call("--model", model, "forward", json.dumps(body)) == expected
    assert call("forward", f"@{tmp_path / 'request'}", "--model", model) == expected
    variables = {"ATTND_MODEL": model, "ATTND_PORT": "x", "ATTND_API_KEY_FILE": "/absent"}
    assert call("forward", json.dumps(body), env=variables) == expected


@pytest.mark.parametrize("path", ["/health", "/openapi.json"])
def test_a_get_route_does_not_wait_for_input(server, path):
    with start(path[1:]) as process:
        assert process.stdout.read() == server.get(path).body
    assert process.returncode == 0


def test_a_models_name_is_part_of_the_route():
    assert json.loads(call("models/dates")[1])["id"] == "dates"


@pytest.mark.parametrize(
    "route, body", [("generate", {**DATE, "stream": True}), ("forward", BINARY)]
)
def test_what_is_not_a_line_is_only_for_one_request(server, route, body):
    expected = server.post(f"/v1/{route}", body).body
    assert call(route, json.dumps(body)) == (0, expected, "")
    status, out, _ = call(route, given=json.dumps(body).encode())
    assert (status, out.count(b"\n")) == (1, 1) and json.loads(out)["error"]["param"] in body


def test_a_failure_is_the_reply_and_a_line(server):
    expected = server.post("/v1/forward", {"tokns": [1]})
    said = f"attnd: {expected.error['message']}\n"
    assert call("forward", '{"tokns": [1]}') == (1, expected.body, said)


@pytest.mark.parametrize(
    "arguments, advice",
    [
        ([], "There are forward, generate, chat/completions"),
        (["{}"], "needs a route"),
        (["/v1/foward", "--model", "absent/model"], "Did you mean `forward`?"),
        (["chat"], "Did you mean `chat/completions`?"),
        (["http://localhost:8080/v1/forward"], "asks no server"),
        (["models", "{}"], "takes no JSON"),
        (["forward", PROGRAM], f"Write @{PROGRAM}"),
        (["generate", "Hello there", "--model", "absent/model"], "is not a request"),
        (["forward", "absent.json"], "as @FILE"),
        (["forward", "{}\n{}\n"], "more than one request"),
        (["forward", "{}\r\n{}", "--model", "absent/model"], "< FILE"),
        (["forward", ""], "is not a request"),
        (["forward", "{text:", "Hi}"], "single quotes"),
        (["forward", "--port", "1"], "--port is for a server"),
        (["forward", "--api-key=secret"], "--api-key is for a server"),
    ],
)
def test_a_wrong_command_line_is_explained(arguments, advice):
    status, out, said = call(*arguments)
    assert (status, out, said.count("\n")) == (2, b"", 1) and advice in said


def test_lines_out_stay_beside_lines_in(reply):
    long = b'{"text": "' + b"x" * 200_000 + b'"}'
    lines = [b"\xef\xbb\xbf" + LINE, b"", b"{", LINE + b"\r", b" \t\r", long, b"\xff\0", LINE]
    status, out, said = call("forward", "--max-body", 1000, given=b"\n".join(lines))
    found = out.splitlines(keepends=True)
    assert [found[i] for i in (0, 1, 3, 4, 7)] == [reply, b"\n", reply, b"\n", reply]
    codes = [json.loads(found[i])["error"]["code"] for i in (2, 5, 6)]
    assert codes == ["invalid_json", "body_too_large", "invalid_json"]
    assert (status, len(found)) == (1, len(lines))
    assert said.startswith("attnd: 3 of 6 requests failed, first at line 3: The body is not JSON")


def test_a_request_that_was_typed_over_lines_is_pointed_to_a_file():
    assert "as @FILE" in call("forward", given=b'{"tokens": [1],\n "decimals": 2}\n')[2]
    assert "as @FILE" not in call("forward", given=b'{"tokns": [1]}\n')[2]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_list_of_requests_is_told_how_to_become_lines(indent):
    status, _, said = call("forward", given=json.dumps([FORWARD] * 2, indent=indent).encode())
    assert status == 1 and "jq -c '.[]'" in said


def test_pretty_printed_requests_get_a_line_each(server):
    bodies = [{**DATE, "text": ['} "] \\', "{"]}, DATE]
    given = "".join(json.dumps(body, indent=0) + "\n" for body in bodies).replace("\n", "\r\n")
    expected = b"".join(server.post("/v1/tokenize", body).body for body in bodies)
    assert call("tokenize", given=given.encode("utf-8-sig")) == (0, expected, "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_answers_before_the_next_line_and_stops_at_a_signal(reply, number):
    with start("forward") as process:
        for _ in range(2):
            process.stdin.write(LINE + b"\n")
            process.stdin.flush()
            assert process.stdout.readline() == reply
        process.send_signal(number)
        assert process.wait(PATIENCE) == 128 + number
        assert b"Line 3 is the first without" in process.stderr.read()


def test_a_signal_does_not_cut_a_line():
    large = json.dumps({"length": 2000, "d_model": 256}).encode() + b"\n"
    with start("positional-encoding") as process:
        process.stdin.write(large * 2)
        process.stdin.flush()
        first = process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert "error" not in json.loads(first + process.stdout.read())
        assert b"Line 2 is the first without" in process.stderr.read()


def test_the_timeout_does_not_cut_a_line():
    large = json.dumps({"length": 2000, "d_model": 256}).encode() + b"\n"
    with start("positional-encoding", "--timeout", 0.5) as process:
        process.stdin.write(large)
        process.stdin.close()
        first = process.stdout.read(1)
        time.sleep(0.5)  # the deadline passes, with most of the reply still to format
        assert "error" not in json.loads(first + process.stdout.read())
    assert process.returncode == 0


def test_a_closed_pipe_ends_it_quietly_and_a_full_disk_with_a_message():
    reader, writer = os.pipe()
    os.close(reader)
    assert call("forward", given=LINE, stdout=writer) == (-signal.SIGPIPE, None, "")
    os.close(writer)
    with open("/dev/full", "wb") as full:
        for arguments in (["forward"], ["models"]):
            status, _, said = call(*arguments, given=LINE, stdout=full)
            assert status == 1 and "No space left" in said


def test_progress_on_a_terminal_leaves_the_replies_whole(reply, tmp_path):
    requests, replies = tmp_path / "requests", tmp_path / "replies"
    requests.write_bytes((LINE + b"\n") * 4)
    with requests.open() as given, replies.open("w") as out:
        status, shown = on_terminal(["stderr"], "forward", stdin=given, stdout=out)
    assert status == 0 and b" 25% " in shown and replies.read_bytes() == reply * 4
    with requests.open() as given:
        shown = on_terminal(["stdout", "stderr"], "forward", stdin=given)[1]
    *lines, totals, _ = [line.split(b"\r\x1b[K")[-1] for line in shown.split(b"\r\n")]
    assert lines == [reply.strip()] * 4 and totals.startswith(b"4 requests in ")


def test_a_terminal_is_told_what_to_type_and_gets_no_binary(reply):
    status, shown = on_terminal(["stdin", "stdout", "stderr"], "forward", typed=LINE + b"\n\x04")
    assert status == 0 and b"Ctrl-D ends" in shown and reply.strip() in shown
    status, shown = on_terminal(["stdout", "stderr"], "forward", json.dumps(BINARY))
    assert status == 2 and shown.startswith(b"attnd: The reply is binary")
