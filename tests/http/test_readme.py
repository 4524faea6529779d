"""The commands in the README and the docs do what they say."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from conftest import PATIENCE, PROGRAM, ROOT, environment, eventually

BUILD = f"BUILD={os.path.relpath(Path(PROGRAM).parent, ROOT)}"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def shell_lines(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    return [line for block in blocks for line in block.splitlines()]


def curl(line, port):
    words = shlex.split(line.replace("localhost:8080", f"localhost:{port}"))
    command = [*words, "--silent", "--fail-with-body", "--noproxy", "*"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def make_run(tmp_path, models):
    """Runs a `make run` line on a free port. A tiny BERT stands in the cache for the real one."""
    repository = tmp_path / "models--google-bert--bert-base-uncased"
    commit = "0" * 40
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    (repository / "snapshots").mkdir()
    (repository / "snapshots" / commit).symlink_to(models / "bert")
    processes = []

    def start(line):
        log = tmp_path / f"{len(processes)}.log"
        with log.open("w") as out:
            command = [*shlex.split(line), "PORT=0", BUILD]
            env = environment({"HF_HUB_CACHE": str(tmp_path)})
            processes.append(subprocess.Popen(command, cwd=ROOT, env=env, stderr=out))

        def port():
            assert processes[-1].poll() is None, log.read_text()
            return re.search(r"listening on http://.*:(\d+)\n", log.read_text())

        return eventually(port)[1]

    yield start
    for process in processes:
        process.terminate()  # make passes it on to the server
        process.wait(PATIENCE)


def test_the_readme_gets_a_newcomer_to_a_reply(make_run):
    replies, port, printed = [], None, ""
    for line in shell_lines("README.md"):
        if line.startswith("make run"):
            port = make_run(line)
        elif line.startswith("#"):
            assert line.strip("# .") in printed
        else:
            replies.append(json.loads(printed := curl(line, port)))
    health, tiny, _, bert = replies
    assert health["status"] == "ok"
    assert tiny["attention"][0][0][0][1] == pytest.approx([0.4523997, 0.5476003, 0, 0], abs=1e-6)
    assert bert["model"] == "google-bert/bert-base-uncased"
    assert set(bert["shapes"]) == {"attention", "predictions"}
    assert "[MASK]" in bert["pieces"][0]


def test_the_readmes_two_rows_agree_until_their_last_token_only_under_the_mask(server):
    (line,) = (line for line in shell_lines("README.md") if "[1,2,9]" in line)
    for command, expected in (
        (line, [True, True, False]),
        (line.replace('"masks":{"causal":true},', ""), [False, False, False]),
    ):
        rows = json.loads(curl(command, server.port))["output"]
        assert [one == other for one, other in zip(*rows, strict=True)] == expected


@pytest.mark.parametrize("page", ["api", "forward", "models", "weights"])
def test_an_example_prints_the_comment_under_it(serve, page):
    lines, port = shell_lines(f"docs/{page}.md"), serve("--serve-weights").port
    assert lines
    for command, comment in zip(lines[::2], lines[1::2], strict=True):
        assert curl(command, port).startswith(comment.removeprefix("# ").removesuffix("..."))


def test_the_installed_program_works_from_any_folder(tmp_path):
    install = ["make", "install", BUILD, f"DESTDIR={tmp_path}", "PREFIX=/opt/x"]
    subprocess.run(install, cwd=ROOT, check=True, capture_output=True)
    command = [tmp_path / "opt/x/bin/attnd", "--port", "0"]
    with subprocess.Popen(command, cwd="/", env=environment({}), stderr=subprocess.PIPE) as server:
        try:
            port = next(line for line in server.stderr if b"listening" in line).split(b":")[-1]
            assert "<html" in curl("curl localhost:8080/", int(port))
            assert json.loads(curl("curl localhost:8080/health", int(port)))["status"] == "ok"
        finally:
            server.terminate()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
