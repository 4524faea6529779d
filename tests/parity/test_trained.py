"""What `attnd train` writes, against nn.Transformer and the `tokenizers` library."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models, normalizers, trainers

from tests.parity.server import PROGRAM, serving
from tests.parity.trained import FORWARD, GENERATE, Translator, train
from tests.tokenizers.texts import random_text

pytestmark = [pytest.mark.quick, pytest.mark.filterwarnings("ignore:enable_nested_tensor")]

SMALL = {"d_model": 24, "heads": 3, "d_ff": 40, "layers": 2, "decoder_layers": 1}
UNLIKE_THE_PAPER = {"activation": "gelu", "positions": "learned", "norm_eps": 1e-3}
UNLIKE_THE_PAPER |= {"tie_embeddings": False, "scale_embeddings": False}
RUNS = {
    "post-norm": (SMALL | {"norm": "post"}, []),
    "two-vocabularies": (SMALL | {"norm": "pre"}, ["--separate-vocabularies"]),
    "untied": (SMALL | UNLIKE_THE_PAPER, []),
}


@pytest.mark.parametrize("name", RUNS)
def test_nn_transformer_loads_a_trained_folder(name, tmp_path, assert_agrees):
    config, flags = RUNS[name]
    folder = train(tmp_path, config, "--steps", 150, "--batch-tokens", 128, *flags)
    reference = Translator(folder)
    with serving("--model", folder) as server:
        for path, request, reply_to in (
            ("/v1/forward", FORWARD, reference.forward),
            ("/v1/generate", GENERATE, reference.generate),
        ):
            assert_agrees("trained by attnd", reply_to(request), server.post(path, request))


def test_nn_transformer_loads_the_built_in_model(assert_agrees):
    request = FORWARD | {"model": "dates", "text": "3 March 2021", "target_text": "2021-03-03"}
    with serving() as server:
        reply = server.post("/v1/forward", request)
    assert_agrees("dates", Translator(Path("server/dates")).forward(request), reply)


@pytest.fixture(scope="module", params=[[], ["--split-digits"]], ids=["plain", "digits"])
def learned(request, tmp_path_factory):
    """A language model's folder, and the lines that it learned from: this project's manual."""
    work = tmp_path_factory.mktemp("learned")
    pages = sorted(Path("docs").glob("*.md"))
    lines = [line for page in pages for line in page.read_text("utf-8").split("\n") if line.strip()]
    # Ours stops joining at 64 bytes, which only long runs of signs or spaces reach.
    lines = [line.rstrip() for line in lines if not re.search(r"\W{20}", line)]
    (work / "text").write_text("\n".join(lines), "utf-8")
    command = [PROGRAM, "train", "--text", work / "text", "--validation-text", work / "text"]
    command += ["--out", work / "model", "--config", json.dumps({"d_model": 8, "layers": 1})]
    command += ["--steps", "1", "--vocab-size", "2000", "--min-count", "2", *request.param]
    subprocess.run(command, check=True)
    return work / "model", lines


def test_tokenizers_gives_the_same_ids_and_the_text_back(learned):
    folder, lines = learned
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    draw = random.Random(0)
    texts = lines[::10] + [random_text(draw, ["<eos>", "<0x41>"]) for _ in range(500)]
    with serving("--model", folder, "--max-batch", len(texts)) as server:
        reply = server.post("/v1/tokenize", {"text": texts})
        request = {"tokens": reply["tokens"], "skip_special_tokens": True}
        decoded = server.post("/v1/detokenize", request)["text"]
    for i, (text, encoding) in enumerate(zip(texts, reference.encode_batch(texts), strict=True)):
        assert reply["tokens"][i] == encoding.ids, text
        assert list(map(tuple, reply["offsets"][i])) == encoding.offsets, text
        assert decoded[i] == reference.decode(encoding.ids), text
        if not any(mark in text for mark in ("▁", "<pad>", "<bos>", "<eos>", "<unk>")):
            assert decoded[i] == normalizers.NFC().normalize_str(text)


def test_tokenizers_learns_the_same_merges(learned):
    folder, lines = learned
    ours = json.loads((folder / "tokenizer.json").read_text("utf-8"))["model"]
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    fresh = Tokenizer(models.BPE())
    fresh.normalizer, fresh.pre_tokenizer = reference.normalizer, reference.pre_tokenizer
    n_pieces = len(ours["vocab"]) - 4 - 256
    fresh.train_from_iterator(lines, trainers.BpeTrainer(vocab_size=n_pieces, min_frequency=2))
    merges = json.loads(fresh.to_str())["model"]["merges"]
    assert len(merges) > 1000
    assert ours["merges"] == [" ".join(pair) for pair in merges]
