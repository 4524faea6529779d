"""What `attnd train` refuses, before it has written anything."""

import json
import os
import signal

import pytest
from training import (
    QUICK,
    finish,
    read_json,
    refusal,
    start,
    train,
    translations,
    write_lines,
    write_pairs,
)


@pytest.fixture
def pairs(tmp_path):
    return write_pairs(tmp_path, *translations(20))


@pytest.mark.parametrize(
    "words, advice",
    [
        ("", "--source FILE and --target FILE"),
        ("--source a --out o", "--source FILE and --target FILE"),
        ("--text a", "--out FOLDER"),
        ("corpus.txt", "takes only flags"),
        ("--text a --source b --out o", "--source is for a translator, and --text"),
        ("--source a --target b --join-lines", "--join-lines for a language model"),
        ("--source a --target b --validation-source c", "go together"),
        ("--text a --validation-text b --hold-out 0.1", "--hold-out is for a run without"),
        ("--text a --tokenizer t --vocab-size 99", "--tokenizer brings one"),
        ("--text a --resume --overwrite", "Keep one"),
        ("--resume=maybe", "not true or false"),
        ("--dropout 1", "the most is 0.99"),
        ("--minutes -1", "not a number from 0 up"),
        ("--steps 0", "the least is 1"),
        ("--learning_rate 1", "Did you mean --learning-rate?"),
        ("--lr 1", "Did you mean --learning-rate?"),
        ("--batch-size=32", "use --batch-tokens"),
        ("--epochs 3", "--steps or --minutes"),
        ("--layers 3", "--config"),
        ("--src a", "Did you mean --source?"),
        ("--output o", "Did you mean --out?"),
        ("--text a --out o --kernels quantum", "openblas or plain"),
        ("--pairs a --source b", "--pairs takes the place of --source"),
        ("--pairs a --validation-pairs b --validation-target c", "takes the place of"),
        ("--pairs a --text b", "--pairs is for a translator"),
        ("--pairs a --validation-pairs b --hold-out 0.1", "--hold-out is for a run without"),
        ("--source a --target b --header no", "--header is for a table"),
        ("--pairs a --columns en", "as in en,de or 2,3"),
        ("--pairs a --columns 1,2,3", "as in en,de or 2,3"),
        ("--pairs a --columns en,de --header no", "Give --columns by number"),
        ("--pairs a --delimiter tabs", "is not tab, comma"),
        ("--csv a", "goes in --pairs"),
        ("--text a --text b --out o", "--text takes one file"),
    ],
)
def test_a_wrong_command_line_is_explained(words, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert advice in refusal(*words.split(), status=2)


@pytest.mark.parametrize(
    "config, flags, advice",
    [
        ('{"d_modle": 8}', [], "Did you mean `d_model`?"),
        ('{"d_model": 8', [], "--config: "),
        ("absent.json", [], "absent.json"),
        ('{"d_model": 10, "heads": 4}', [], "cannot be split"),
        ('{"architecture": "encoder"}', [], '--source and --target train an "encoder-decoder"'),
        ('{"dropout": 0.2}', ["--dropout", 0.1], "one setting"),
        ('{"dropout": 1}', [], "nothing to learn from"),
        ('{"seed": 1}', ["--seed", 2], "one setting"),
        ('{"vocab_size": 10}', ["--vocab-size", 30], "has 30 tokens"),
        ('{"pad_id": 2}', [], "so is `eos_id`"),
        ('{"vocab_size": 30, "pad_id": 20}', [], "uses for the text"),
        ('{"positions": "learned", "max_positions": 8}', ["--row-tokens", 9], "8 positions"),
        ('{"d_model": 65536, "layers": 1000}', [], "Choose a smaller model"),
        ("{}", ["--row-tokens", 2], "Raise --row-tokens"),
    ],
)
def test_a_wrong_model_is_explained(pairs, tmp_path, config, flags, advice):
    out = tmp_path / "out"
    assert advice in refusal(*pairs, "--config", config, *flags, "--steps", 1, "--out", out)
    assert not out.exists()


@pytest.mark.parametrize("out", ["a", "a/b/c", "a//b/./c/", "a/../b", "a/b/..", "a/b/" + "c" * 300])
def test_a_failed_run_removes_the_folders_that_it_made_and_no_other(tmp_path, out):
    (tmp_path / "kept").mkdir()
    refusal("--text", tmp_path / "absent.txt", "--out", f"{tmp_path}/kept/{out}")
    assert list(tmp_path.rglob("*")) == [tmp_path / "kept"]


def test_a_failed_run_keeps_a_folder_that_it_reached_through_a_new_one(tmp_path):
    (tmp_path / "kept").mkdir()
    refusal("--text", tmp_path / "absent.txt", "--out", f"{tmp_path}/new/../kept")
    assert list(tmp_path.iterdir()) == [tmp_path / "kept"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_run_that_is_stopped_while_it_reads_leaves_no_folder(tmp_path, number):
    os.mkfifo(tmp_path / "pipe")
    process = start("--text", tmp_path / "pipe", "--out", tmp_path / "a/b")
    with (tmp_path / "pipe").open("w"):  # which waits for the reader
        process.send_signal(number)
        assert finish(process)[0] != 0
    assert list(tmp_path.iterdir()) == [tmp_path / "pipe"]


def test_a_folder_that_was_filled_while_the_corpus_was_read_is_kept(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    process = start("--text", tmp_path / "pipe", *QUICK, "--steps", 1, "--out", tmp_path / "out")
    with (tmp_path / "pipe").open("w") as pipe:
        (tmp_path / "out").mkdir()
        precious = write_lines(tmp_path / "out/log.csv", ["mine"])
        pipe.write("one two\n")
    assert "already has a log.csv" in finish(process)[1] and precious.read_text() == "mine\n"


def test_one_text_in_two_roles_draws_a_warning(pairs, tmp_path):
    flags = (*QUICK, "--steps", 1, "--overwrite", "--out", tmp_path)
    source, target = pairs[1], pairs[3]
    assert "warning" not in train(*pairs, *flags)
    copy = write_lines(tmp_path / "copy", ["eins", *translations(20)[0][1:]])
    for other in (source, copy):
        said = train("--source", source, "--target", other, *flags)
        assert f"{source} and {other} are the same in most lines" in said
    said = train(*pairs, "--validation-source", source, "--validation-target", target, *flags)
    assert f"{target} has the text of a training file" in said


def test_a_wrong_corpus_is_explained_with_file_and_line(pairs, tmp_path):
    flags, target = (*pairs, "--out", tmp_path / "out"), pairs[3]
    write_lines(target, ["eins"] * 19)
    assert f"has 20 lines, but {target} has 19" in refusal(*flags)
    target.write_bytes(b"eins\nf\xfcnf\n")
    assert f"{target}: line 2" in refusal(*flags)
    target.unlink()
    assert str(target) in refusal(*flags)


def test_two_vocabularies_of_one_size_do_not_share_a_table(pairs, tmp_path):
    flags = (*pairs, *QUICK, "--steps", 1)
    train(*flags, "--separate-vocabularies", "--vocab-size", 24, "--out", tmp_path / "two")
    files = [tmp_path / "two/tokenizer.json", tmp_path / "two/target_tokenizer.json"]
    source, target = (read_json(file)["model"]["vocab"] for file in files)
    assert len(source) == len(target) and source != target

    flags += ("--tokenizer", files[0], "--target-tokenizer", files[1], "--out", tmp_path / "out")
    said = refusal(*flags)
    first = min(index for token, index in source.items() if target.get(token) != index)
    assert "cannot share an embedding table" in said and f"id {first} is " in said
    train(*flags, "--separate-vocabularies")
    assert read_json(tmp_path / "out/config.json")["target_vocab_size"] == 24


def test_a_pad_id_that_is_a_word_of_the_source_is_not_hidden(pairs, tmp_path):
    words = {"one": 0, "[UNK]": 1}
    model = {"type": "WordPiece", "vocab": words, "unk_token": "[UNK]"}
    (tmp_path / "words.json").write_text(json.dumps({"model": model}))
    flags = ("--tokenizer", tmp_path / "words.json", "--steps", 1, "--out", tmp_path / "out")
    assert "`eos_id`" in refusal(*pairs, *QUICK, *flags)
    train(*pairs, *QUICK, *flags, "--separate-vocabularies")
    assert "pad_id" not in read_json(tmp_path / "out/config.json")


@pytest.mark.parametrize(
    "name", ["model.safetensors", "log.csv", "generation_config.json", "sentence_bert_config.json"]
)
def test_no_file_is_overwritten_unasked(pairs, tmp_path, name):
    precious = write_lines(tmp_path / name, ["mine"])
    assert name in refusal(*pairs, "--steps", 1, "--out", tmp_path)
    assert precious.read_text() == "mine\n"


def test_a_bad_folder_is_found_before_the_corpus_is_read(pairs, tmp_path):
    for out in (pairs[1], pairs[1] / "below"):
        assert f"Cannot write to the folder {out}" in refusal("--text", "absent", "--out", out)
    assert "no checkpoint.safetensors" in refusal(*pairs, "--resume", "--out", tmp_path / "out")
