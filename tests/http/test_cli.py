"""Commands, flags, variables and start-up."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from conftest import PROGRAM, ROOT


def assert_fails(result, status, *parts):
    assert (result.returncode, result.stdout) == (status, "")
    assert result.stderr.startswith("attnd: ") and result.stderr.count("\n") == 1
    for part in parts:
        assert part in result.stderr


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def test_version(attnd):
    assert re.fullmatch(r"attnd \d+\.\d+\.\d+\n", attnd("--version").stdout)


def test_the_manual_has_every_flag_with_the_default_in_help(attnd):
    flags = re.findall(r"^  (--\S+) [A-Za-z\[].*?(?:\(default: (.+)\))?$", attnd("-h").stdout, re.M)
    assert ("--max-body", "32MiB") in flags
    manual = (ROOT / "docs/cli.md").read_text()
    for flag, default in flags:
        row = re.search(rf"^\| `{flag} .*?` \|(.*?)\|", manual, re.M)
        assert row and default in row[1], flag


def test_each_command_has_its_own_help(attnd):
    assert "Usage: attnd pull ID" in attnd("pull", "--help").stdout
    health = attnd("health", "--help").stdout
    assert "--port" in health and "--model" not in health


@pytest.mark.parametrize(
    "arguments, advice",
    [
        (["--modle", "x"], "Did you mean --model?"),
        (["--max-body", "lots"], "32MiB"),
        (["--port"], "needs a value"),
        (["serv"], "Did you mean serve?"),
        (["help"], "--help"),
        (["--threads", "1", "train"], "comes before its flags"),
        (["--key", "x"], "Did you mean --api-key?"),
        (["--cors", "x"], "Did you mean --cors-origin?"),
        (["--verbose"], "--help lists them"),
        (["--workers", "2"], "--help lists them"),
        (["org/some-model"], "--model"),
        (["serve", "org/some-model"], "--model"),
        (["pull"], "attnd pull ID"),
        (["pull", "a", "b"], "too many"),
        (["--port", 0, "--cors-origin", "https://example.org/"], "no path"),
        (["--port", 0, "--api-key", "a", "--api-key-file", "b"], "Keep one"),
        (["--port", 0, "--api-key", "two words"], "no spaces"),
        (["--port", 0, "--kernels", "quantum"], "plain"),
        (["--port", 0, "--model", "name="], "NAME=SOURCE"),
    ],
)
def test_a_wrong_command_line_is_explained(attnd, arguments, advice):
    assert_fails(attnd(*arguments), 2, advice)


@pytest.mark.parametrize(
    "flags, advice",
    [
        (["--api-key-file", "/no/such/file"], "/no/such/file"),
        (["--model", "/no/such/folder"], "/no/such/folder"),
    ],
)
def test_a_wrong_setting_stops_start_up(attnd, flags, advice):
    assert_fails(attnd("--port", 0, *flags), 1, advice)


def test_a_cut_off_checkpoint_stops_start_up(attnd, models, tmp_path):
    weights = shutil.copytree(models / "bert", tmp_path / "bert") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert_fails(attnd("--port", 0, "--model", weights.parent), 1, "model.safetensors")


def test_a_port_in_use_is_not_shared(attnd, server):
    assert_fails(attnd("--port", server.port), 1, str(server.port), "--port")


def test_a_restart_gets_its_port_back_at_once(serve):
    first = serve()
    first.connect().send(b"GET /health HTTP/1.0\r\n\r\n").read_to_end()
    first.stop()
    assert serve("--port", first.port).get("/health").status == 200


def test_models_are_named_and_the_first_is_the_default(serve, models, tmp_path):
    odd = shutil.copytree(models / "gpt2", tmp_path / "lr=0.1")
    server = serve(env={"ATTND_MODEL": f"first={models / 'bert'}, {odd}"})
    names = {entry["id"] for entry in server.get("/v1/models").json()["data"]}
    assert names == {"first", str(odd), "tiny", "dates"}
    assert server.post("/v1/forward", {"tokens": [1, 2]}).json()["model"] == "first"


def test_a_misspelt_variable_is_pointed_out_without_its_value(attnd):
    others = ["ATTND_API_KEY_FILE", "ATTND_SERVICE_HOST", "ATTND_PORT_80_TCP", "ATTND_COLOUR"]
    result = attnd("--version", env=dict.fromkeys(["ATTND_APIKEY", *others], "secret"))
    assert result.returncode == 0
    assert (
        result.stderr == "attnd: warning: ATTND_APIKEY is not read. Did you mean ATTND_API_KEY?\n"
    )


def test_flags_beat_variables(serve):
    variables = {"ATTND_THREADS": "5", "ATTND_MAX_QUEUE": "7", "ATTND_MEMORY_BUDGET": "1.5GiB"}
    metrics = serve("--threads=3", "--kernels", "plain", env=variables).metrics()
    assert metrics["attnd_threads"] == 3
    assert metrics["attnd_requests_queued_limit"] == 7
    assert metrics["attnd_memory_budget_bytes"] == 3 << 29
    assert any('kernels="plain"' in name for name in metrics)


def test_health_finds_the_server(attnd, server):
    for url in (server.url, server.url + "/", server.url + "/health"):
        assert attnd("health", url).returncode == 0
    as_in_a_container = {"ATTND_HOST": "0.0.0.0", "ATTND_PORT": str(server.port)}
    assert attnd("health", env=as_in_a_container).returncode == 0


def test_health_fails_on_any_other_answer(attnd, server):
    assert_fails(attnd("health", server.url + "/nothing"), 1, "404")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert_fails(attnd("health", "--port", deaf.getsockname()[1]), 1, "No answer")


def test_pull_explains_a_model_that_it_cannot_get(attnd, tmp_path):
    assert_fails(attnd("pull", "org/absent", env={"HF_HUB_CACHE": str(tmp_path)}), 1, "org/absent")


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")
@pytest.mark.parametrize("host", ["::1", "[::1]"])
def test_ipv6(serve, attnd, host):
    server = serve("--host", host)
    assert server.url.startswith("http://[::1]:") and "warning" not in server.log()
    assert attnd("health", "--host", host, "--port", server.port).returncode == 0
    server.await_log("client=::1")


def test_only_an_open_server_beyond_loopback_warns(serve, server):
    assert server.log().startswith("listening on http://127.0.0.1:")
    assert "--api-key" in serve("--host", "0.0.0.0").log()
    assert "warning" not in serve("--host", "0.0.0.0", "--api-key", "k").log()


def make(*arguments):
    """On the program under test, which is never built again."""
    build = f"BUILD={Path(PROGRAM).parent}"
    command = ["make", "-C", ROOT, "--old-file", PROGRAM, build, *arguments]
    env = {"PATH": os.environ["PATH"]}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_the_licence_is_installed_and_removed_with_the_program(tmp_path):
    assert make("install", f"DESTDIR={tmp_path}").returncode == 0
    licence = tmp_path / "usr/local/share/doc/attnd/LICENSE"
    assert licence.read_bytes() == (ROOT / "LICENSE").read_bytes()
    assert make("uninstall", f"DESTDIR={tmp_path}").returncode == 0
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_the_build_names_the_libmicrohttpd_that_it_needs():
    assert "needs libmicrohttpd 99 or later" in make("libraries", "OLDEST_MICROHTTPD=99").stderr
