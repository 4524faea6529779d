"""What `attnd train` learns, writes and says."""

import codecs
import json
import math
import os
import pty
import re
import unicodedata
from xml.etree import ElementTree

import pytest
from conftest import ROOT
from training import (
    QUICK,
    SMALL,
    finish,
    read_json,
    read_log,
    read_tensors,
    results,
    start,
    train,
    translations,
    write_lines,
    write_pairs,
)

TOKENIZERS = ROOT / "tests/fixtures/tokenizers"


@pytest.fixture
def pairs(tmp_path):
    return write_pairs(tmp_path, *translations(60))


def generate(server, texts, **more):
    reply = server.post("/v1/generate", {"text": texts, **more})
    assert reply.status == 200, reply.body
    return [result["text"] for result in reply.json()["results"]]


@pytest.mark.parametrize("flags", [(), ("--separate-vocabularies",)])
def test_a_translator_is_learned_and_served(serve, tmp_path, flags):
    sources, targets = translations(600)
    unseen = dict(zip(sources[:10], targets[:10], strict=True))
    seen = [pair for pair in zip(sources, targets, strict=True) if pair[0] not in unseen]
    config = json.dumps({"d_model": 32, "layers": 1, "dropout": 0})
    corpus = write_pairs(tmp_path, *zip(*seen, strict=True))
    recipe = ("--steps", 400, "--batch-tokens", 96, "--warmup", 50, "--config", config)
    train(*corpus, *recipe, *flags, "--out", tmp_path / "out")
    assert generate(serve("--model", tmp_path / "out"), list(unseen)) == list(unseen.values())
    assert ("target_vocab_size" in read_json(tmp_path / "out/config.json")) == bool(flags)


def test_a_language_model_is_learned_and_served(serve, tmp_path):
    text = write_lines(tmp_path / "text", ["the cat sat on the mat", "a dog lay by a door"] * 20)
    train("--text", text, *QUICK, "--steps", 150, "--out", tmp_path / "out")
    endings = generate(serve("--model", tmp_path / "out"), ["the cat", "a dog"])
    assert [ending.strip() for ending in endings] == ["sat on the mat", "lay by a door"]


def test_lines_are_joined_into_long_rows(tmp_path):
    text = write_lines(tmp_path / "text", ["a b c"] * 100)  # with its end, a line is four tokens
    flags = ("--text", text, *QUICK, "--steps", 1, "--row-tokens", 42, "--vocab-size", 50)
    assert "training   100 rows, 400 tokens" in train(*flags, "--out", tmp_path / "apart")
    assert "training   10 rows, 400 tokens" in train(
        *flags, "--join-lines", "--out", tmp_path / "b"
    )


def test_the_seed_decides_the_model_and_the_threads_do_not(pairs, tmp_path):
    def run(name, *flags):
        train(*pairs, "--steps", 3, *flags, "--out", tmp_path / name)
        return results(tmp_path / name)

    alone = run("alone", "--threads", 1)
    assert run("three", "--threads", 3) == alone
    assert run("other", "--seed", 7)["model.safetensors"] != alone["model.safetensors"]


def test_a_timed_run_can_be_repeated_from_its_settings(pairs, tmp_path):
    train(*pairs, "--minutes", 0.002, "--config", json.dumps(SMALL), "--out", tmp_path / "timed")
    settings = read_json(tmp_path / "timed/settings.json")
    settings.update({"--minutes": "auto", "--steps": len(read_log(tmp_path / "timed"))})
    flags = [f"{flag}={value}" for flag, value in settings.items()]
    train(*flags, "--config", tmp_path / "timed/config.json", "--out", tmp_path / "again")
    assert results(tmp_path / "again") == results(tmp_path / "timed")


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
        lambda text: text.rstrip("\n").encode(),
    ],
)
def test_a_corpus_trains_the_same_however_it_is_saved(pairs, tmp_path, encode):
    train(*pairs, *QUICK, "--steps", 4, "--out", tmp_path / "clean")
    for path in pairs[1::2]:
        path.write_bytes(encode(path.read_text("utf-8")))
    train(*pairs, *QUICK, "--steps", 4, "--out", tmp_path / "saved")
    assert results(tmp_path / "saved") == results(tmp_path / "clean")


def test_skipped_pairs_are_counted_aloud(tmp_path):
    corpus = write_pairs(tmp_path, ["a", "", "b", "", "c d e f", ""], ["x", "", "", "y", "z", ""])
    said = train(*corpus, *QUICK, "--row-tokens", 4, "--steps", 1, "--out", tmp_path / "out")
    assert "training   1 pair," in said and "skipped    2 blank lines" in said
    assert "2 pairs with one side blank, first at line 3" in said
    assert "1 pair over 4 tokens (--row-tokens), first at line 5" in said


def test_blank_lines_that_may_shift_the_pairs_draw_a_warning(tmp_path):
    corpus = write_pairs(tmp_path, ["a", "", "b", "c"], ["x", "y", "z", ""])
    said = train(*corpus, *QUICK, "--steps", 1, "--out", tmp_path / "out")
    assert re.search("^warning .* the pairs from line 3 are shifted$", said, re.M)


def test_a_tokenizer_whose_prompts_differ_from_the_rows_draws_a_warning(pairs, tmp_path):
    flags = ("--text", pairs[1], *QUICK, "--steps", 1, "--overwrite", "--out", tmp_path / "out")
    assert "warning" not in train(*flags)
    assert "every row starts from <s>," in train(*flags, "--tokenizer", TOKENIZERS / "roberta")


def test_a_tokenizer_loses_its_byte_order_mark(pairs, tmp_path):
    clean = (TOKENIZERS / "roberta/tokenizer.json").read_bytes()
    (tmp_path / "tokenizer.json").write_bytes(codecs.BOM_UTF8 + clean)
    train(*pairs, *QUICK, "--tokenizer", tmp_path, "--steps", 1, "--out", tmp_path / "out")
    assert (tmp_path / "out/tokenizer.json").read_bytes() == clean


def test_the_config_is_completed_from_the_tokenizer_and_the_recipe(pairs, tmp_path):
    (tmp_path / "model.json").write_text('{"d_model": 18, "layers": 1}')
    flags = ("--config", tmp_path / "model.json", "--dropout", 0.25, "--steps", 1)
    train(*pairs, *flags, "--out", tmp_path / "out")
    vocabulary = read_json(tmp_path / "out/tokenizer.json")["model"]["vocab"]
    expected = {
        "architecture": "encoder-decoder",
        "vocab_size": len(vocabulary),
        "pad_id": vocabulary["<pad>"],
        "bos_id": vocabulary["<bos>"],
        "eos_id": vocabulary["<eos>"],
        "heads": 3,
        "d_ff": 72,
        "scale_embeddings": True,
        "tie_embeddings": True,
        "dropout": 0.25,
    }
    assert expected.items() <= read_json(tmp_path / "out/config.json").items()


def test_a_tokenizer_is_used_as_it_is(serve, pairs, tmp_path):
    given = TOKENIZERS / "roberta/tokenizer.json"
    flags = ("--tokenizer", given.parent, "--target-tokenizer", given, "--steps", 1)
    train(*pairs, *QUICK, *flags, "--out", tmp_path / "out")
    assert (tmp_path / "out/tokenizer.json").read_bytes() == given.read_bytes()
    ids = {token["content"]: token["id"] for token in read_json(given)["added_tokens"]}
    config = read_json(tmp_path / "out/config.json")
    assert (config["eos_id"], config["pad_id"]) == (ids["</s>"], ids["<pad>"])
    assert "target_vocab_size" not in config
    assert len(generate(serve("--model", tmp_path / "out"), ["one"])) == 1


def test_the_log_has_the_papers_schedule_and_a_cooldown(pairs, tmp_path):
    peak = (16 * 10) ** -0.5
    flags = ("--learning-rate", peak, "--steps", 40, "--cooldown", 0.25, "--validate-every", 15)
    said = train(*pairs, *QUICK, *flags, "--out", tmp_path / "out")
    log = read_log(tmp_path / "out")
    assert [row["step"] for row in log] == list(range(1, 41))
    for step, row in enumerate(log, 1):
        rate = 16**-0.5 * min(step**-0.5, step * 10**-1.5) * min(1, (41 - step) / 10)
        assert row["learning_rate"] == pytest.approx(rate, rel=1e-5)
    assert [row["step"] for row in log if "validation_loss" in row] == [15, 30, 40]
    assert re.search(r"^step 15  loss \S+  validation .* rate .* \d+:\d\d left$", said, re.M)
    assert "\r" not in said and "\x1b" not in said
    picture = ElementTree.parse(tmp_path / "out/curves.svg")
    curves = [line.get("points").split() for line in picture.findall("{*}polyline")]
    assert list(map(len, curves)) == [40, 3, 40]


def test_validation_is_the_loss_that_the_server_gives(serve, pairs, tmp_path):
    sources, targets = translations(30, seed=1)
    held = write_pairs(tmp_path, sources, targets, "--validation-")
    train(*pairs, *held, *QUICK, "--steps", 20, "--average", 1, "--out", tmp_path / "out")
    server, last = serve("--model", tmp_path / "out"), read_log(tmp_path / "out")[-1]

    def loss(smoothing):
        request = {"text": sources, "target_text": targets, "label_smoothing": smoothing}
        return server.post("/v1/forward", {**request, "return": ["loss"]}).json()["loss"]

    assert last["validation_loss"] == pytest.approx(loss(0.1), rel=1e-5)
    assert last["validation_perplexity"] == pytest.approx(math.exp(loss(0)), rel=1e-5)


def weights(folder):
    return read_tensors(folder / "model.safetensors")


def test_the_model_is_the_average_of_the_last_checkpoints(pairs, tmp_path):
    # At so high a rate, on one example a step, the weights circle round their best.
    flags = (*pairs, *QUICK, "--learning-rate", 0.1, "--batch-tokens", 1, "--overwrite")
    averaging = (*flags, "--average", 3, "--checkpoint-every", 5, "--validate-every", "1M")
    for end in range(12, 100, 5):
        said = train(*averaging, "--steps", end, "--out", tmp_path / "out")
        if "\nkept       the average of the last 3" in said:
            break
    else:
        pytest.fail("the average was never better than the last step")
    parts = []
    for steps in (end - 7, end - 2, end):
        train(*flags, "--steps", steps, "--validate-every", "1M", "--average", 1, "--out", tmp_path)
        parts.append(weights(tmp_path))
    for name, values in weights(tmp_path / "out").items():
        mean = [sum(each) / 3 for each in zip(*(part[name] for part in parts), strict=True)]
        assert list(values) == pytest.approx(mean, abs=1e-5)


def test_a_model_that_got_worse_is_kept_at_its_best(pairs, tmp_path):
    sources, _ = translations(10)
    contrary = write_pairs(tmp_path, sources, sources, "--validation-")
    flags = (*pairs, *contrary, *QUICK, "--validate-every", 10, "--checkpoint-every", 10)
    said = train(*flags, "--steps", 60, "--out", tmp_path / "out")
    best = min(read_log(tmp_path / "out"), key=lambda row: row.get("validation_loss", math.inf))
    assert f"\nkept       the best step, {best['step']:.0f}:" in said
    train(*flags, "--steps", int(best["step"]), "--average", 1, "--out", tmp_path / "short")
    assert weights(tmp_path / "out") == weights(tmp_path / "short")


def test_a_terminal_gets_a_bar(pairs, tmp_path):
    screen, terminal = pty.openpty()
    process = start(*pairs, *QUICK, "--steps", 50, "--out", tmp_path / "out", stderr=terminal)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader:
        while b"serve it" not in shown:
            shown += reader.read(4096)
        assert finish(process)[0] == 0
    assert re.search(rb"\r\[=+\] 100% step 50 loss \S+ val \d\S+ rate \S+ 0:00 left", shown)


def test_the_manual_has_every_flag_with_the_default_in_help(attnd):
    shown = attnd("train", "--help").stdout
    flags = re.findall(r"^  (--\S+) .*?(?:\(default: (.+)\))?$", shown, re.M)
    assert ("--beta2", "0.98") in flags and ("--resume", "") in flags
    manual = (ROOT / "docs/training.md").read_text()
    for flag, default in flags:
        row = re.search(rf"^\| `{flag}(?: \S+)?` \|(.*?)\|", manual, re.M)
        assert row and default in row[1], flag


def test_a_corpus_in_nfd_with_stray_returns_teaches_what_the_clean_one_does(serve, tmp_path):
    flags, (sources, targets) = (*QUICK, "--steps", 5), translations(30)
    train(*write_pairs(tmp_path, sources, targets), *flags, "--out", tmp_path / "clean")
    targets = [unicodedata.normalize("NFD", line) for line in targets]
    sources[2], targets[20] = sources[2].replace(" ", "\r", 1), targets[20].replace(" ", "\r", 1)
    said = train(*write_pairs(tmp_path, sources, targets), *flags, "--out", tmp_path / "saved")
    assert results(tmp_path / "saved") == results(tmp_path / "clean")
    assert "to NFC" in said and "carriage return in 1 line, first in line 21" in said

    forms = [unicodedata.normalize(form, "fünf") for form in ("NFC", "NFD")]
    reply = serve("--model", tmp_path / "saved").post("/v1/tokenize", {"text": forms})
    assert reply.json()["tokens"][0] == reply.json()["tokens"][1]
