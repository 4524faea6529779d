"""Text in and out: offsets, limits and truncation, on the fixture models."""

import json
import shutil

import pytest

TEXT = 'the 한국어 cat 😀 "sat"\n\\ \0 café'
CODECS = {"codepoint": ("utf-32-le", 4), "utf16": ("utf-16-le", 2), "byte": ("utf-8", 1)}


@pytest.mark.parametrize("family", ["bert", "gpt2", "t5"])
def test_offsets_point_at_the_same_characters_in_every_unit(serve, models, family):
    server = serve("--model", models / family)
    cuts = []
    for unit, (codec, size) in CODECS.items():
        reply = server.post("/v1/tokenize", {"text": TEXT, "offset_unit": unit}).json()
        data = TEXT.encode(codec)
        cuts.append([data[size * a : size * b].decode(codec) for a, b in reply["offsets"][0]])
    assert cuts[0] == cuts[1] == cuts[2]
    assert "😀" in "".join(cuts[0])


def test_a_model_lists_its_special_tokens_by_role(serve, models, tmp_path):
    folder = shutil.copytree(models / "bert", tmp_path / "bert")
    own = {"bos_token": "[CLS]", "extra_special_tokens": {"image_token": "[PAD]"}}
    (folder / "tokenizer_config.json").write_text(json.dumps(own))
    vocab = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    texts = {role: f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
    texts |= {"bos": "[CLS]", "image": "[PAD]"}
    bert, tiny, _ = serve("--model", folder).get("/v1/models").json()["data"]
    assert bert["special_tokens"] == {
        role: {"text": text, "id": vocab[text]} for role, text in texts.items()
    }
    assert "special_tokens" not in tiny


def test_forward_reads_what_tokenize_gives(serve, models):
    server = serve("--model", models / "bert")
    asked = {"text": ["the cat", "a"], "text_pair": ["sat", "the mat"]}
    tokens = server.post("/v1/tokenize", asked).json()
    from_text = server.post("/v1/forward", asked).json()
    ids = {"input_ids": tokens["tokens"], "token_type_ids": tokens["token_type_ids"]}
    assert server.post("/v1/forward", ids).json()["output"] == from_text["output"]
    for name in ("tokens", "pieces", "offsets"):
        assert from_text[name] == tokens[name]


def test_bytes_survive_the_round_trip(serve, models):
    server = serve("--model", models / "gpt2")
    tokens = server.post("/v1/tokenize", {"text": [TEXT, "x"]}).json()["tokens"]
    assert server.post("/v1/detokenize", {"tokens": tokens}).json()["text"] == [TEXT, "x"]


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2"])
def test_long_text_is_refused_with_the_limit_unless_it_may_be_cut(serve, models, family):
    server = serve("--model", f"m={models / family}")
    limit = server.get("/v1/models/m").json()["limits"]["max_text_tokens"]
    asked = {"text": ["the cat " * limit, "a"], "return": ["pooled"]}
    length = len(server.post("/v1/tokenize", {"text": asked["text"]}).json()["tokens"][0])

    refusal = server.post("/v1/forward", asked)
    assert (refusal.status, refusal.error["param"]) == (422, "text")
    assert f"at most {limit}" in refusal.error["message"]
    assert "truncate" in refusal.error["message"]

    reply = server.post("/v1/forward", {**asked, "truncate": True}).json()
    assert reply["lengths"][0] == limit
    assert reply["truncated"] == [length - limit, 0]
    assert "was cut" in reply["warnings"][0]


def test_text_with_no_tokens_is_refused(serve, models):
    refusal = serve("--model", models / "gpt2").post("/v1/forward", {"text": ""})
    assert (refusal.status, refusal.error["code"]) == (422, "empty_input")


def test_target_text_is_labels_shifted_behind_the_start_token(serve, models):
    server = serve("--model", models / "t5")
    labels = server.post("/v1/tokenize", {"text": "the mat"}).json()["tokens"]
    asked = {"text": "the cat", "return": ["loss"]}
    from_text = server.post("/v1/forward", {**asked, "target_text": "the mat"}).json()
    assert from_text["target_tokens"] == [[0, *labels[0][:-1]]]
    assert (
        from_text["loss"] == server.post("/v1/forward", {**asked, "labels": labels}).json()["loss"]
    )


def test_words_end_at_spaces_when_the_tokenizer_knows_none(serve, models):
    asked = {"text": "the cat sat", "add_special_tokens": False, "reduce": {"words": True}}
    reply = serve("--model", models / "llama").post("/v1/forward", asked).json()
    assert [word.strip() for word in reply["words"][0]] == ["the", "cat", "sat"]


@pytest.mark.parametrize("unit", ["codepoint", "utf16", "byte"])
def test_words_are_cut_from_the_text_whatever_offsets_count(serve, models, unit):
    texts = {"text": ["\U0001f642 café 猫 sat", "a"], "text_pair": ["né", "on \U0001f642 it"]}
    asked = {**texts, "offset_unit": unit, "reduce": {"words": True}}
    reply = serve("--model", models / "bert").post("/v1/forward", asked).json()
    rows = zip(texts["text"], texts["text_pair"], strict=True)
    assert reply["words"] == [f"[CLS] {text} [SEP] {pair} [SEP]".split() for text, pair in rows]
