"""Runs that are stopped, and go on."""

import json
import re
import shutil
import signal

import pytest
from conftest import ROOT
from training import (
    QUICK,
    finish,
    read_log,
    read_tensors,
    refusal,
    results,
    start,
    train,
    translations,
    write_lines,
    write_pairs,
)

RECIPE = (*QUICK, "--checkpoint-every", 20, "--validate-every", 7, "--hold-out", 0.1)
STORED = ROOT / "tests/fixtures/checkpoints"


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("corpus"), *translations(60))


@pytest.fixture(scope="module")
def first_run(pairs, tmp_path_factory):
    out = tmp_path_factory.mktemp("first")
    train(*pairs, *RECIPE, "--steps", 25, "--out", out)
    return out


@pytest.fixture
def out(first_run, tmp_path):
    """A run that ended after 25 steps."""
    return shutil.copytree(first_run, tmp_path / "out")


def saved_step(folder):
    return len(read_tensors(folder / "checkpoint.safetensors")["history"]) // 8


def assert_goes_on_as_if_unbroken(pairs, out):
    steps = saved_step(out) + 45
    train("--resume", "--steps", steps, "--out", out)
    train(*pairs, *RECIPE, "--steps", steps, "--out", out.parent / "unbroken")
    assert results(out) == results(out.parent / "unbroken")
    assert not list(out.glob("*.incomplete"))


def test_a_finished_run_is_extended(pairs, out):
    assert_goes_on_as_if_unbroken(pairs, out)


@pytest.mark.parametrize("cooldown", [0, 0.5])
def test_extending_a_run_that_has_cooled_down_is_announced(pairs, tmp_path, cooldown):
    train(*pairs, *RECIPE, "--cooldown", cooldown, "--steps", 30, "--out", tmp_path)
    assert "warning" not in train("--resume", "--out", tmp_path)
    said = train("--resume", "--steps", 80, "--out", tmp_path)
    before, after = (row["learning_rate"] for row in read_log(tmp_path)[29:31])
    warning = f"cooled down to {before:.1e}, and the new limit raises it to {after:.1e}"
    assert (warning in said) == ("warning" in said) == (cooldown > 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_whole_checkpoint(serve, pairs, tmp_path, number):
    out = tmp_path / "out"
    process = start(*pairs, *RECIPE, "--steps", "1G", "--out", out)
    try:
        assert any(line.startswith("step 28 ") for line in process.stderr)
        assert "Another run is training" in refusal("--resume", "--out", out)
    finally:
        process.send_signal(number)
        status, said = finish(process)
    if number == signal.SIGKILL:
        assert status == -number and saved_step(out) >= 20
    else:
        assert status == 128 + number and saved_step(out) == len(read_log(out)) >= 28
        assert f"step {saved_step(out)} is kept, and --resume continues" in said
    assert serve("--model", out).post("/v1/generate", {"text": "one two"}).status == 200
    assert_goes_on_as_if_unbroken(pairs, out)


def test_a_full_disk_leaves_a_whole_checkpoint(pairs, out):
    # A checkpoint grows by 32 bytes a step: there is room for that of step 40, but not of 60.
    room = (out / "checkpoint.safetensors").stat().st_size + 32 * 25
    said = refusal("--resume", "--steps", 100, "--out", out, most_bytes=room)
    assert "checkpoint.safetensors" in said and "step 40 is kept" in said
    assert saved_step(out) == 40
    assert_goes_on_as_if_unbroken(pairs, out)


def test_a_disk_with_no_room_fails_before_any_step(pairs, tmp_path):
    flags = (*pairs, *RECIPE, "--validate-every", 1, "--steps", 5, "--out", tmp_path / "out")
    status, said = finish(start(*flags, most_bytes=1000))
    assert status == 1 and "\nstep " not in said and not (tmp_path / "out").exists()


def test_divergence_keeps_the_last_good_checkpoint(pairs, tmp_path):
    said = refusal(*pairs, *RECIPE, "--learning-rate", 1e18, "--out", tmp_path)
    assert "diverged at step" in said and "--learning-rate" in said and "step 0 is kept" in said
    assert "--overwrite" in said
    assert saved_step(tmp_path) == 0 and not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize("limit", [("--steps", 3), ("--minutes", 0.002)])
def test_the_same_command_resumes_and_a_finished_run_stays_as_it_is(pairs, tmp_path, limit):
    config = ("--config", '{"preset": "tiny", "dropout": 0.1}', "--separate-vocabularies")
    flags = (*pairs, *config, *limit, "--warmup", "auto", "--out", tmp_path)
    train(*flags)
    before = results(tmp_path)
    assert "raise --steps or --minutes" in train(*flags, "--resume")
    assert results(tmp_path) == before


def test_a_corpus_may_move_but_not_change(out, tmp_path):
    sources, targets = translations(60)
    moved = write_pairs(tmp_path, sources, targets)
    train(*moved, "--resume", "--steps", 26, "--out", out)
    write_lines(moved[3], ["drei", *targets[1:]])
    assert f"--target {moved[3]} is not the text" in refusal("--resume", "--out", out)
    moved[3].unlink()
    assert "Say where it is now with --target." in refusal("--resume", "--out", out)


@pytest.mark.parametrize(
    "flags, advice",
    [
        (["--warmup", 11], "--warmup is 11, but this run began with 10"),
        (["--beta2", 0.999], "--beta2 is 0.999, but this run began with 0.98"),
        (["--split-digits"], "--split-digits is true"),
        (["--config", json.dumps({"d_model": 32})], "`d_model` in --config"),
        (["--tokenizer", __file__], "is not the tokenizer"),
        (["--steps", 24], "has taken 25"),
    ],
)
def test_a_changed_setting_is_refused_by_name(out, flags, advice):
    before = results(out)
    assert advice in refusal("--resume", *flags, "--out", out)
    assert results(out) == before


@pytest.mark.parametrize(
    "spoil, advice",
    [
        (lambda data: data[:-1], "is damaged"),
        (lambda data: data[:-999] + bytes([data[-999] ^ 1]) + data[-998:], "is damaged"),
        (lambda data: data.replace(b'"batches":"', b'"batchez":"'), "is damaged"),
        (lambda data: data.replace(b'version":"1"', b'version":"9"'), "format version 9"),
        (lambda data: data.replace(b"format_version", b"formal_version"), "is not a checkpoint"),
    ],
)
def test_a_spoilt_checkpoint_is_refused(out, spoil, advice):
    path = out / "checkpoint.safetensors"
    path.write_bytes(spoil(path.read_bytes()))
    assert advice in refusal("--resume", "--out", out)


@pytest.mark.parametrize("stored", sorted(STORED.glob("v*")), ids=lambda folder: folder.name)
def test_a_checkpoint_of_each_format_still_resumes(stored, tmp_path, monkeypatch):
    """Beside each are its model, and the log of the same run when it was taken further.

    The corpus of v1-verbatim is in NFD and has stray CRs, which a new run would read otherwise.
    """
    monkeypatch.chdir(stored)
    shutil.copy("checkpoint.safetensors", tmp_path)
    assert "kept       the average" in train("--resume", "--out", tmp_path)
    found = read_tensors(tmp_path / "model.safetensors")
    expected = read_tensors(stored / "model.safetensors")
    assert found == {name: pytest.approx(values, abs=1e-6) for name, values in expected.items()}
    log = read_log(stored)
    assert len(log) > saved_step(tmp_path)
    train("--resume", "--steps", len(log), "--out", tmp_path)
    assert read_log(tmp_path) == [pytest.approx(row, rel=1e-4) for row in log]


def test_the_format_that_is_written_has_a_stored_checkpoint(out):
    version = re.search(rb'"format_version":"(\d+)"', (out / "checkpoint.safetensors").read_bytes())
    assert (STORED / f"v{int(version[1])}").is_dir()


def test_a_run_is_replaced_only_when_asked(pairs, out):
    before, notes = results(out), write_lines(out / "notes.txt", ["mine"])
    flags = (*pairs, *RECIPE, "--steps", 2, "--out", out)
    assert "--resume to continue that run or --overwrite" in refusal(*flags)
    assert results(out) == before
    train(*flags, "--overwrite")
    assert len(read_log(out)) == 2 and notes.read_text() == "mine\n"
