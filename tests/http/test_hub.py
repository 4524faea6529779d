"""`attnd pull` and `--model ID` against a mock hub. Nothing here leaves loopback."""

import contextlib
import fcntl
import hashlib
import json
import os
import pty
import pwd
import random
import resource
import shutil
import signal
import ssl
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import PROGRAM, ROOT, eventually
from mock_hub import MockHub, Reply, answer, blob_name, corrupt, drop_after, with_header

FIXTURES = ROOT / "tests/fixtures/models"
WEIGHTS = "model.safetensors"
DATA = random.Random(1).randbytes(300_000)
MODEL = {"config.json": b"{}", "tokenizer.json": b"[1]", WEIGHTS: DATA}


def read_folder(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


class User:
    """Runs attnd with a home of its own, and no variables but those in `env`."""

    def __init__(self, home, hub):
        self.home = home
        self.env = {"HOME": str(home), "HF_ENDPOINT": hub.url}
        self.cache = home / ".cache/huggingface/hub"
        self.model = self.cache / "models--org--model"
        self.draft = self.model / "blobs" / f"{blob_name(WEIGHTS, DATA)}.incomplete"

    def start(self, *args, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen([PROGRAM, *args], env=self.env, cwd=self.home, text=True, **options)

    def pull(self, source="org/model"):
        """Returns the folder."""
        process = self.start("pull", source)
        folder, self.log = process.communicate()
        assert process.returncode == 0, self.log
        return Path(folder.strip())

    def fail_to_pull(self, source="org/model", **options):
        """Returns the error."""
        process = self.start("pull", source, **options)
        folder, self.log = process.communicate()
        assert (process.returncode, folder) == (1, "")
        assert not (self.model / "refs").exists()
        return self.log.splitlines()[-1]

    def serve(self, source="org/model"):
        """Returns what the server prints until it listens or gives up."""
        with self.start("--port", "0", "--model", source) as process:
            log = read_until(process.stderr, "listening on")
            process.kill()
        return log


def read_until(stream, text):
    log = ""
    while text not in log and (line := stream.readline()):
        log += line
    return log


@pytest.fixture
def hub():
    with contextlib.closing(MockHub()) as hub:
        hub.publish("org/model", MODEL)
        yield hub


@pytest.fixture
def user(tmp_path, hub):
    return User(tmp_path, hub)


# What is fetched, and where it goes.


@pytest.mark.parametrize("is_mirror", [False, True])
def test_the_cache_has_hugging_faces_layout(hub, user, is_mirror):
    hub.is_mirror = is_mirror
    needed = MODEL | {
        "modules.json": b'[{"path": ""}, {"path": "1 Pool"}, {"path": "2_Normalize"}]',
        "1 Pool/config.json": b"[2]",
        "added_tokens.json": b"",
    }
    needless = dict.fromkeys(["vocab.txt", "pytorch_model.bin", "onnx/config.json"], b"x")
    commit = hub.publish("org/model", needed | needless)
    folder = user.pull()
    assert folder == user.model / "snapshots" / commit
    assert read_folder(folder) == needed
    assert read_folder(user.model / "blobs") == {blob_name(*f): f[1] for f in needed.items()}
    assert read_folder(user.model / "refs") == {"main": commit.encode()}
    assert os.readlink(folder / "1 Pool/config.json") == f"../../../blobs/{blob_name('', b'[2]')}"
    assert (user.model / ".no_exist" / commit / "2_Normalize/config.json").is_file() != is_mirror
    assert (user.cache / "CACHEDIR.TAG").read_text().startswith("Signature: 8a477f597d28d172")
    assert {lock.stat().st_mode & 0o777 for lock in user.cache.glob(".locks/*/*")} == {0o664}
    assert not any(request.name in needless for request in hub.requests)


def test_shards_and_older_tokenizer_files_are_fetched(hub, user):
    shards = {"a": "1.safetensors", "b": "2.safetensors", "c": "1.safetensors"}
    older = ["vocab.txt", "vocab.json", "merges.txt", "source.spm", "target.spm"]
    older += ["target_vocab.json", "spiece.model", "sentencepiece.bpe.model", "tokenizer.model"]
    files = {name: name.encode() for name in ["config.json", *older, *shards.values()]}
    files["model.safetensors.index.json"] = json.dumps({"weight_map": shards}).encode()
    hub.publish("bare", files | {"consolidated.safetensors": b"x"})
    assert read_folder(user.pull("bare")) == files
    assert sum(request.name == "1.safetensors" for request in hub.requests) == 3  # HEAD, 2 GETs


def modules(**types):
    listing = [{"path": path, "type": f"st.models.{kind}"} for kind, path in types.items()]
    return {"modules.json": json.dumps(listing).encode()}


def named(*names):
    return {name: json.dumps([name]).encode() for name in names}


BIN_INDEX = {"pytorch_model.bin.index.json": b'{"weight_map": {"a": "1.bin", "b": "2.bin"}}'}
LAYOUTS = {
    "pickle": (named("config.json", "pytorch_model.bin"), ["tf_model.h5", "training_args.bin"]),
    "pickle shards": (named("config.json", "1.bin", "2.bin") | BIN_INDEX, ["optimizer.bin"]),
    "adapter beside weights": (
        MODEL | named("adapter_config.json", "adapter_model.safetensors"),
        ["adapter_model.bin"],
    ),
    "marian with both tokenizers": (
        MODEL
        | {"config.json": b'{"model_type": "marian"}'}
        | named("tokenizer.json", "source.spm", "target.spm", "vocab.json", "target_vocab.json"),
        ["merges.txt"],
    ),
    "dense": (
        MODEL
        | modules(Transformer="", Pooling="1", Dense="2")
        | named("config_sentence_transformers.json", "1/config.json", "2/config.json")
        | named("2/pytorch_model.bin"),
        ["pytorch_model.bin", "onnx/model.onnx"],
    ),
    "subfolder": (
        modules(Transformer="0", Dense="2")
        | named("0/config.json", "0/vocab.txt", "0/sentence_roberta_config.json", f"0/{WEIGHTS}")
        | named("2/config.json", f"2/{WEIGHTS}"),
        ["0/pytorch_model.bin", "2/pytorch_model.bin"],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_file_that_is_read_is_fetched_once_and_no_other(hub, user, layout):
    needed, needless = LAYOUTS[layout]
    hub.publish("org/model", needed | named(*needless))
    assert read_folder(user.pull()) == needed
    hub.requests.clear()
    assert "warning" not in user.log + user.serve()
    assert hub.requests == []


ETAGS = {
    "md5": lambda _, data: hashlib.md5(data).hexdigest(),
    "plain sha1": lambda _, data: hashlib.sha1(data).hexdigest(),
    "time and size": lambda _, data: f"65a1b2c3-{len(data):x}",
}


@pytest.mark.parametrize("gives_sizes", [True, False])
@pytest.mark.parametrize("kind", ETAGS)
def test_a_mirror_may_have_etags_of_its_own(hub, user, kind, gives_sizes):
    hub.is_mirror, hub.etag, hub.gives_sizes = True, ETAGS[kind], gives_sizes
    files = MODEL | {"tokenizer_config.json": b"[2]"}  # as long as tokenizer.json
    hub.publish("org/model", files)
    hub.misbehave("GET", WEIGHTS, drop_after(1000))
    assert read_folder(user.pull()) == files


def test_an_md5_names_its_blob_and_is_checked(hub, user):
    hub.etag = ETAGS["md5"]
    hub.misbehave("GET", WEIGHTS, corrupt)
    assert read_folder(user.pull()) == MODEL
    assert (user.model / "blobs" / hashlib.md5(DATA).hexdigest()).read_bytes() == DATA


def test_without_links_files_are_moved_but_other_snapshots_keep_their_blobs(hub, user):
    first = user.pull()
    files = MODEL | {"config.json": b"[]"}
    hub.publish("org/model", files)
    user.env["HF_HUB_DISABLE_SYMLINKS"] = "1"
    second = user.pull()
    assert not any(path.is_symlink() for path in second.iterdir())
    assert (read_folder(first), read_folder(second)) == (MODEL, files)
    assert len(list((user.model / "blobs").iterdir())) == len(MODEL)


def test_a_tilde_may_name_a_user(user):
    account = pwd.getpwuid(os.geteuid())
    user.env |= {"HF_HOME": f"~{account.pw_name}/absent", "HF_HUB_OFFLINE": "1"}
    assert f"into {account.pw_dir}/absent/hub." in user.fail_to_pull()


def test_revisions_share_blobs(hub, user):
    first = user.pull()
    commit = hub.publish("org/model", MODEL | {"config.json": b"[]"}, "refs/pr/1")
    assert user.pull("org/model@refs/pr/1").name == user.pull(f"org/model@{commit}").name == commit
    assert read_folder(user.model / "refs") == {
        "main": first.name.encode(),
        "refs/pr/1": commit.encode(),
    }
    assert len(hub.downloads(WEIGHTS)) == 1


def test_a_push_during_a_pull_does_not_mix_revisions(hub, user):
    def push(reply):
        hub.publish("org/model", dict.fromkeys(MODEL, b"new"))
        return reply

    hub.misbehave("GET", "config.json", push)
    assert read_folder(user.pull()) == MODEL
    assert read_folder(user.pull()) == dict.fromkeys(MODEL, b"new")


def test_pulling_again_repairs_a_damaged_file(user):
    (user.pull() / WEIGHTS).write_bytes(DATA[::-1])
    assert read_folder(user.pull()) == MODEL


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": ""}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "~/h"}, "h/hub"),
        ({"HF_HOME": "~/h", "HF_HUB_CACHE": "~/c"}, "c"),
        ({"HF_HOME": "~"}, "hub"),
        ({"HF_HOME": "$HOME/${JOB}_1/a b*", "JOB": "j"}, "j_1/a b*/hub"),
        ({"XDG_CACHE_HOME": "~/$JOB", "JOB": "j"}, "j/huggingface/hub"),
        ({"HUGGINGFACE_HUB_CACHE": "~/$UNSET/${JOB/$/$JOB$JOB", "JOB": "j"}, "$UNSET/${JOB/$/jj"),
    ],
)
def test_variables_place_the_cache(user, variables, cache):
    user.env |= variables
    assert user.pull().parents[2] == user.home / cache


def pull_on_a_terminal(user):
    ours, theirs = pty.openpty()
    user.start("pull", "org/model", stderr=theirs).communicate()
    os.close(theirs)
    screen = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            screen += chunk
    shutil.rmtree(user.cache)
    return screen


def test_a_bar_is_drawn_only_on_a_terminal_and_if_wanted(user):
    assert b"[====================] 100% of 300.0 kB" in pull_on_a_terminal(user)
    user.env["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    assert b"[=" not in pull_on_a_terminal(user)
    del user.env["HF_HUB_DISABLE_PROGRESS_BARS"]
    user.pull()
    assert "  model.safetensors (300.0 kB)\n" in user.log
    assert "\033" not in user.log


# Bad connections and bad data.


def test_dropped_connections_resume(hub, user):
    hub.misbehave("HEAD", "config.json", drop_after(-1))
    hub.misbehave("GET", WEIGHTS, drop_after(1000), drop_after(0), drop_after(2000))
    assert read_folder(user.pull()) == MODEL
    ranges = [request.range for request in hub.downloads(WEIGHTS)]
    assert ranges == [None, "bytes=1000-", "bytes=1000-", "bytes=3000-"]


def test_a_stalled_connection_is_replaced(hub, user):
    user.env["HF_HUB_DOWNLOAD_TIMEOUT"] = "1"
    hub.misbehave("GET", WEIGHTS, lambda _: Reply(200, {}, DATA[:1], pause=threading.Event()))
    assert read_folder(user.pull()) == MODEL


def test_a_question_that_gets_no_answer_is_asked_again(hub, user):
    user.env |= {"HF_HUB_ETAG_TIMEOUT": "1", "HF_HUB_DOWNLOAD_TIMEOUT": "86400"}
    is_over = threading.Event()
    hub.misbehave("HEAD", WEIGHTS, lambda reply: is_over.wait() and reply)
    assert read_folder(user.pull()) == MODEL
    is_over.set()


@pytest.mark.parametrize(
    "fault",
    [
        answer(404),
        answer(404, X_Error_Code="EntryNotFound"),
        answer(404, X_Error_Code="EntryNotFound", X_Repo_Commit="0" * 40),
    ],
)
def test_a_404_that_proves_nothing_is_warned_of_and_not_recorded(hub, user, fault):
    hub.publish("org/model", MODEL | named("tokenizer_config.json"))
    hub.misbehave("HEAD", "tokenizer_config.json", fault)
    folder = user.pull()
    assert "results: tokenizer_config.json. The hub answered 404" in user.log
    assert not list(user.model.glob(".no_exist/*/tokenizer_config.json"))
    assert "warning" not in user.serve()
    assert (folder / "tokenizer_config.json").is_file()


def test_a_server_may_ignore_the_range_or_end_early(hub, user):
    hub.misbehave(
        "GET", WEIGHTS, lambda _: Reply(200, {}, DATA[:9]), lambda _: Reply(200, {}, DATA)
    )
    assert read_folder(user.pull()) == MODEL
    assert len(hub.downloads(WEIGHTS)) == 2


@pytest.mark.parametrize("name", ["tokenizer.json", WEIGHTS])
def test_corrupt_data_is_fetched_again_and_never_kept(hub, user, name):
    hub.misbehave("GET", name, corrupt, corrupt, corrupt)
    assert "does not match its checksum" in user.fail_to_pull()
    assert not list(user.model.glob(f"blobs/{blob_name(name, MODEL[name])}*"))
    assert read_folder(user.pull()) == MODEL


@pytest.mark.parametrize("leftover", [b"wrong", DATA + b"more", DATA], ids=len)
def test_any_leftover_gives_the_right_file(user, leftover):
    user.draft.parent.mkdir(parents=True)
    user.draft.write_bytes(leftover)
    assert read_folder(user.pull()) == MODEL


@pytest.mark.parametrize(
    "reply",
    [Reply(200, {}, DATA * 2), Reply(206, {"Content-Range": "bytes 5-9/300000"}, DATA[5:10])],
)
def test_bytes_out_of_place_are_refused(hub, user, reply):
    hub.misbehave("GET", WEIGHTS, lambda _: reply)
    assert "no part of model.safetensors" in user.fail_to_pull()
    assert user.draft.stat().st_size <= len(DATA)


@contextlib.contextmanager
def half_done_pull(hub, user):
    pause = threading.Event()
    hub.misbehave("GET", WEIGHTS, lambda reply: replace(reply, pause=pause))
    with user.start("pull", "org/model") as process:
        try:
            eventually(lambda: user.draft.exists() and user.draft.stat().st_size == len(DATA) // 2)
            yield process
        finally:
            pause.set()
            process.communicate()


def test_a_killed_pull_leaves_nothing_that_looks_whole_and_resumes(hub, user):
    with half_done_pull(hub, user) as process:
        process.kill()
    assert not list(user.model.glob(f"snapshots/*/{WEIGHTS}"))
    assert not (user.model / "refs").exists()
    assert read_folder(user.pull()) == MODEL
    assert hub.downloads(WEIGHTS)[-1].range == f"bytes={len(DATA) // 2}-"


def test_two_processes_download_a_file_once(hub, user):
    with half_done_pull(hub, user) as first:
        second = user.start("pull", "org/model")
        assert "waiting for another process" in read_until(second.stderr, "waiting")
        lock = user.cache / ".locks/models--org--model" / f"{blob_name(WEIGHTS, DATA)}.lock"
        with lock.open() as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # as Python's hub client would
    assert read_folder(second.communicate()[0].strip()) == MODEL
    assert first.returncode == second.returncode == 0
    assert len(hub.downloads(WEIGHTS)) == 1


def test_the_hub_says_how_long_to_wait(hub, user):
    hub.misbehave(
        "GET",
        WEIGHTS,
        answer(429, Retry_After="1"),
        answer(500),
        answer(503, Retry_After="Wed, 21 Oct 2015 07:28:00 GMT"),
        answer(429, RateLimit='"resolvers";r=0;t=0'),
    )
    assert read_folder(user.pull()) == MODEL
    waits = [line.split(" in ")[1] for line in user.log.splitlines() if "trying again" in line]
    assert waits == ["1 s", "0.5 s", "0 s", "0 s"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (answer(429, Retry_After="0"), "set HF_TOKEN for a higher limit"),
        (answer(429, Retry_After="9" * 30), "limits the rate"),
        (answer(503, Retry_After="0"), "(HTTP 503)"),
        (answer(403), "does not offer it (HTTP 403)"),
        (answer(200), "does not answer like a model hub"),
        (answer(302, Location="tokenizer.json"), "too many redirects"),
        (answer(302, Location="file:///nonexistent"), "not safe to follow"),
    ],
)
def test_a_hub_that_keeps_failing_is_given_up(hub, user, fault, message):
    hub.misbehave("HEAD", "tokenizer.json", *[fault] * 20)
    assert message in user.fail_to_pull()
    assert not list(user.model.glob(".no_exist/*/tokenizer.json"))


# Mistakes.


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("org/typo", "Check the spelling; if the model is private, set HF_TOKEN"),
        ("org/model@v9", 'has no revision "v9"'),
        ("org/dataset", "has no config.json"),
        ("org/onnx", "org/onnx has no weights that attnd reads"),
        ("org/holed", "org/holed lacks 1.safetensors"),
        ("org/endless", "org/endless: modules.json lists more than 32"),
        ("org/model@../../x", "An id looks like"),
        ("org/model@", "An id looks like"),
        ("org--model", "An id looks like"),
        ("org/..", "An id looks like"),
        ("org/" + "x" * 300, "An id looks like"),
        ("./model", "is a path"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_id_is_explained(hub, user, source, message):
    hub.publish("org/dataset", {})
    hub.publish("org/endless", MODEL | {"modules.json": json.dumps([{}] * 33).encode()})
    hub.publish("org/onnx", {"config.json": b"{}", "model.onnx": b"x"})
    index = b'{"weight_map": {"a": "1.safetensors"}}'
    hub.publish("org/holed", {"config.json": b"{}", "model.safetensors.index.json": index})
    assert message in user.fail_to_pull(source)


def test_a_wrong_path_is_explained_without_asking_the_hub(hub, user):
    (user.home / "weights").touch()
    assert "weights is a file. Name the folder" in user.serve("weights")
    for path in ["./missing", "missing/", "a/b/c", str(user.home / "missing")]:
        assert f"Cannot open the folder {path}: No such file" in user.serve(path)
    assert "not by a web address" in user.serve(f"{hub.url}/org/model")
    assert hub.requests == []


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("HF_ENDPOINT", "not an address", "HF_ENDPOINT is not an address"),
        ("HF_TOKEN", "a\r\nX-Extra: b", "HF_TOKEN does not hold a token"),
        ("HF_HUB_OFFLINE", "True", "HF_HUB_OFFLINE forbids"),
    ],
)
def test_a_variable_that_stops_a_pull_is_named(hub, user, variable, value, message):
    user.env[variable] = value
    assert message in user.fail_to_pull()
    assert hub.requests == []


def test_a_cache_that_cannot_be_written_is_explained(hub, user):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "Free some space" in user.fail_to_pull(preexec_fn=limit_file_size)
    hub.misbehave("HEAD", WEIGHTS, with_header("X-Linked-Size", str(10**18)))
    assert "model.safetensors needs 1.0 EB, and the model cache" in user.fail_to_pull()
    user.env["HF_HUB_CACHE"] = str(user.draft / "cache")
    assert "Make it writable, or set HF_HUB_CACHE" in user.fail_to_pull()


# Trust.


@pytest.mark.parametrize("is_stored", [False, True])
def test_the_token_goes_to_the_hub_alone(hub, user, is_stored):
    hub.token = "hf_secret"
    assert "is gated. Accept its terms" in user.fail_to_pull()
    user.cache.mkdir(parents=True)
    (user.cache.parent / "token").write_text("hf_secret\n" if is_stored else "hf_stale")
    user.env["HF_TOKEN"] = "" if is_stored else "hf_secret"
    assert read_folder(user.pull()) == MODEL
    assert [request.authorization for request in hub.downloads(WEIGHTS)] == [None]
    assert "hf_secret" not in user.log


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_token_can_be_kept_from_the_hub(hub, user, is_stored):
    hub.token = "hf_secret"
    (user.home / "token").write_text(hub.token)
    user.env |= {"HF_TOKEN_PATH": "$HOME/token", "HF_TOKEN": " " if is_stored else hub.token}
    user.env["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "yes"
    assert "unset HF_HUB_DISABLE_IMPLICIT_TOKEN" in user.fail_to_pull()
    assert {request.authorization for request in hub.requests} == {None}
    user.env["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "0"
    assert read_folder(user.pull()) == MODEL


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            answer(401, X_Error_Message="Invalid credentials in Authorization header"),
            "rejects the token in {home}/token (HTTP 401: Invalid credentials",
        ),
        (answer(401, X_Error_Message="Token is expired"), "rejects the token"),
        (answer(401, X_Error_Code="RepoNotFound"), "Check the spelling"),
        (answer(403, X_Error_Message="Access to this resource is disabled."), "has disabled"),
        (answer(403, X_Error_Message="No gated repositories"), "403: No gated repositories"),
    ],
)
def test_a_refusal_names_its_cause(hub, user, fault, message):
    (user.home / "token").write_text("hf_secret")
    user.env["HF_HOME"] = "~"
    hub.misbehave("HEAD", "config.json", fault)
    assert message.format(home=user.home) in user.fail_to_pull()
    assert "hf_secret" not in user.log


ESCAPE = "../../../../../escaped"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("modules.json", [{"path": ESCAPE}]),
        ("modules.json", [{"path": "\033[2J"}]),
        ("model.safetensors.index.json", {"weight_map": {"a": f"{ESCAPE}.safetensors"}}),
    ],
)
def test_a_repository_cannot_name_files_outside_the_cache(hub, user, name, content):
    hub.publish("org/model", {"config.json": b"{}", name: json.dumps(content).encode()})
    assert "inside the model's folder" in user.fail_to_pull()
    assert not list(user.home.rglob("escaped*"))
    assert "\033" not in user.log


@pytest.mark.parametrize(
    ("name", "header", "value"),
    [
        ("config.json", "X-Repo-Commit", ESCAPE.ljust(40, "0")),
        ("config.json", "X-Linked-ETag", ESCAPE.ljust(40, "0")),
        (WEIGHTS, "X-Repo-Commit", "0" * 40),
        (WEIGHTS, "X-Linked-Size", "-1"),
    ],
)
def test_headers_are_checked_before_they_are_used(hub, user, name, header, value):
    hub.misbehave("HEAD", name, with_header(header, value))
    assert "does not answer like a model hub" in user.fail_to_pull()
    assert not list(user.home.rglob("escaped*"))


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"])
def test_tls_needs_a_trusted_certificate_and_is_never_left(hub, tmp_path, variable):
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
        " -out certificate.pem -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    with contextlib.closing(MockHub(tls)) as secure:
        secure.publish("org/model", MODEL)
        user = User(tmp_path, secure)
        assert "certificate is not trusted" in user.fail_to_pull()
        user.env[variable] = str(tmp_path / "certificate.pem")
        secure.misbehave("GET", WEIGHTS, answer(302, Location=f"{hub.url}/x/resolve/main/x"))
        assert "not safe to follow" in user.fail_to_pull()
        assert hub.requests == []
        assert read_folder(user.pull()) == MODEL


# Serving from the cache.


def test_an_adapter_brings_its_base(hub, user):
    files = read_folder(FIXTURES.parent / "folders/dora")
    config = json.loads(files["adapter_config.json"]) | {"base_model_name_or_path": "org/base"}
    hub.publish("org/model", files | {"adapter_config.json": json.dumps(config).encode()})
    assert "`base_model_name_or_path`" in user.serve()
    hub.publish("org/base", read_folder(FIXTURES / "gpt2"))
    user.pull()
    hub.requests.clear()
    assert "listening on" in user.serve()
    assert not hub.requests


@pytest.mark.parametrize("fixture", ["sentence-mean", "gpt2-sharded"])
def test_a_cached_model_starts_with_no_network(hub, user, fixture):
    hub.publish("org/model", read_folder(FIXTURES / fixture))
    assert "listening on" in user.serve()
    hub.publish("org/model", MODEL)
    hub.requests.clear()
    log = user.serve()
    assert "listening on" in log
    assert "warning" not in log
    assert hub.requests == []


def test_a_pipeline_and_an_adapter_on_a_hubs_base_are_served(hub, user):
    folders = FIXTURES.parent / "folders"
    adapter = read_folder(folders / "lora-tied")
    settings = json.loads(adapter["adapter_config.json"])
    hub.publish("org/base", read_folder(ROOT / settings["base_model_name_or_path"]))
    settings["base_model_name_or_path"] = "org/base"
    hub.publish("org/adapter", adapter | {"adapter_config.json": json.dumps(settings).encode()})
    hub.publish("org/pipeline", read_folder(folders / "pipeline"))
    for source in ["org/adapter", "org/pipeline"]:
        user.env["HF_HUB_OFFLINE"] = "0"
        user.pull(source)
        user.env["HF_HUB_OFFLINE"] = "1"
        assert user.serve(source).startswith("listening on")


@pytest.fixture
def partial(hub, user):
    """A snapshot of what `AutoModel.from_pretrained` fetches, at a commit that is now old."""
    files = read_folder(FIXTURES / "sentence-mean")
    commit = hub.publish("org/model", files)
    hub.publish("org/model", MODEL)
    folder = user.model / "snapshots" / commit
    folder.mkdir(parents=True)
    for name in ["config.json", WEIGHTS]:
        (folder / name).write_bytes(files[name])
    (user.model / "refs").mkdir()
    (user.model / "refs/main").write_text(commit)
    return folder


def test_a_partial_snapshot_is_completed_at_its_own_commit(hub, user, partial):
    assert "listening on" in user.serve()
    assert (partial / "1_Pooling/config.json").is_file()
    assert not any(request.name == WEIGHTS for request in hub.requests)


@pytest.mark.parametrize("is_offline", [False, True])
def test_a_partial_snapshot_is_served_with_a_warning_if_need_be(hub, user, partial, is_offline):
    user.env["HF_HUB_OFFLINE"] = str(int(is_offline))
    hub.misbehave("HEAD", "config.json", answer(503))
    log = user.serve()
    assert "listening on" in log
    assert "warning: using the cached org/model without" in log
    assert "modules.json" in log
    assert len(hub.requests) == (0 if is_offline else 1)


@pytest.fixture
def older(hub, user):
    """What the first release left: no prompts, no word of an adapter, and one wrong mark."""
    files = read_folder(FIXTURES / "sentence-mean") | {"tokenizer_config.json": b"{}"}
    commit = hub.publish("org/model", files | {"config_sentence_transformers.json": b"{}"})
    folder, marks = user.pull(), user.model / ".no_exist" / commit
    for name in ["config_sentence_transformers.json", "tokenizer_config.json"]:
        (folder / name).unlink()
    (marks / "adapter_config.json").unlink()
    (marks / "tokenizer_config.json").touch()
    return folder


def test_an_older_cache_starts_offline_and_says_what_it_may_lack(user, older):
    user.env["HF_HUB_OFFLINE"] = "1"
    log = user.serve()
    assert "listening on" in log
    assert "results: adapter_config.json, config_sentence_transformers.json. HF_HUB_OFF" in log


def test_a_cache_from_before_chat_opens_offline_and_gains_its_templates(hub, user):
    templates = {"chat_template.jinja": b"a", "additional_chat_templates/tool_use.jinja": b"b"}
    files = read_folder(FIXTURES / "llama") | {"tokenizer_config.json": b"{}"}
    hub.publish("org/model", files | templates)
    folder = user.pull()
    for name in templates:
        (folder / name).unlink()
    user.env["HF_HUB_OFFLINE"] = "1"
    log = user.serve()
    assert "listening on" in log
    assert "results: chat_template.jinja." in log
    del user.env["HF_HUB_OFFLINE"]
    assert "warning" not in user.serve()
    assert templates.items() <= read_folder(folder).items()


def test_an_older_cache_is_completed_and_loses_its_wrong_marks(user, older):
    assert "warning" not in user.serve()
    assert (older / "config_sentence_transformers.json").is_file()
    assert (older / "tokenizer_config.json").is_file()
    assert not list(user.model.glob(".no_exist/*/tokenizer_config.json"))


def test_a_pickle_that_python_cached_spares_the_download(hub, user, partial):
    (partial / WEIGHTS).rename(partial / "pytorch_model.bin")
    user.serve()
    assert (partial / "modules.json").is_file()
    assert not any(request.name == WEIGHTS for request in hub.requests)


def test_pythons_listing_of_a_commit_spares_the_questions(hub, user, partial):
    listing = {"format_version": 1, "files": {"config.json": {}, WEIGHTS: {}}}
    (user.model / "trees").mkdir()
    (user.model / "trees" / f"{partial.name}.json").write_text(json.dumps(listing))
    assert "listening on" in user.serve()
    assert hub.requests == []
