"""Words and spans together with the other fields. tests/api compares them with transformers."""

import itertools
import unicodedata

import numpy as np
import pytest

TEXTS = ["a cats sat on it.", "a dog"]
CUT_WORDS = " ".join(["the zebra sat quietly on a mat, elephantine"] * 5)
ODD = ["  a  zebra\n\nsat \t on it ", " ", "a café 🙂 is 猫 on 猫 猫 it"]
TEMPLATE = "{% for m in messages %}{{ m.role[0] }}: {{ m.content }} {% endfor %}a:"


@pytest.fixture(scope="module")
def ask(serve_for_module, models, tmp_path_factory):
    folders = [models / name for name in ("bert", "gpt2", "llama", "t5", "reformer")]
    folders += [file.parent for file in models.parent.glob("words/*/config.json")]
    template = tmp_path_factory.mktemp("chat") / "template.jinja"
    template.write_text(TEMPLATE)
    flags = (("--model", f"{folder.name}={folder}") for folder in folders)
    server = serve_for_module("--chat-template", template, *itertools.chain(*flags))

    def post(*results, route="forward", **request):
        reply = server.post(f"/v1/{route}", ({"return": results} if results else {}) | request)
        assert reply.status == 200, reply.body
        return reply.json()

    return post


def logprobs_of(words):
    return np.array([word["logprob"] for word in words], float)


HEAD_OFF = [{"at": "layers.0.attn.z", "op": "zero", "heads": [1], "rows": [1]}]
SCORED = {
    "masks": {"model": "gpt2", "text": TEXTS, "masks": {"window": 2}},
    "edits": {"model": "llama", "text": TEXTS, "edits": HEAD_OFF},
    "copies": {
        "model": "gpt2",
        "text": TEXTS,
        "edits": [{"at": "embed", "op": "copy", "from_row": 0, "positions": [1]}],
    },
    "messages": {"model": "llama", "messages": [{"role": "user", "content": TEXTS[0]}]},
    "a start token": {"model": "gpt2", "text": TEXTS, "add_bos": True},
    "chunks": {"model": "reformer", "text": TEXTS},
}


@pytest.mark.parametrize("name", SCORED)
def test_a_word_sums_its_tokens_log_probabilities(ask, name):
    request = SCORED[name]
    tokens = ask("logprobs", "output", **request)
    reply = ask("word_logprobs", "logprobs", "output", **request)
    assert (reply["output"], reply["logprobs"]) == (tokens["output"], tokens["logprobs"])
    texts = request.get("text") or [reply["prompt"]]
    for b, (text, words) in enumerate(zip(texts, reply["word_logprobs"], strict=True)):
        assert [word["text"] for word in words] == text.split()
        sums = np.zeros(len(words))
        logprobs = np.array(tokens["logprobs"][b], float)
        for (start, end), logprob in zip(tokens["offsets"][b], logprobs, strict=False):
            if end:
                sums[next(i for i, w in enumerate(words) if w["offsets"][1] > start)] += logprob
        np.testing.assert_allclose(logprobs_of(words), sums, rtol=1e-5)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"masks": {"window": 3}},
        {"masks": {"padding": [[0, 0, 1, 0, 0], [0, 0, 0, 0, 0]]}},
        {"edits": HEAD_OFF},
        {"edits": [{"at": "layers.0.resid_pre", "op": "scale", "value": 2, "positions": [-2]}]},
    ],
    ids=str,
)
def test_masking_each_token_keeps_the_rows_masks_and_edits(ask, fields):
    request = {"model": "bert", **fields}
    reply = ask("word_logprobs", "output", **request, text=["a cat sat", "it is on"])
    tokens = np.array(reply["tokens"])
    assert reply["output"] == ask("output", **request, tokens=reply["tokens"])["output"]
    for word, at in (0, 1), (-1, 3):
        masked, labels = tokens.copy(), np.full_like(tokens, -100)
        masked[:, at], labels[:, at] = 4, tokens[:, at]
        want = ask("logprobs", **request, tokens=masked.tolist(), labels=labels.tolist())[
            "logprobs"
        ]
        for words, row in zip(reply["word_logprobs"], want, strict=True):
            assert words[word]["logprob"] == pytest.approx(row[at], rel=1e-5)


@pytest.mark.parametrize("model", ["gpt2", "llama"])
def test_add_bos_puts_one_start_token_first_on_every_route(ask, model):
    request = {"model": model, "text": TEXTS}
    bare = ask(**request, route="tokenize", add_special_tokens=False)
    tokens = [[{"gpt2": 0, "llama": 1}[model], *row] for row in bare["tokens"]]
    for route in "tokenize", "forward":
        reply = ask(**request, route=route, add_bos=True)
        for b, row in enumerate(tokens):
            assert reply["tokens"][b][: len(row)] == row
            assert reply["offsets"][b][: len(row)] == [[0, 0], *bare["offsets"][b]]
            assert reply["word_ids"][b][: len(row)] == [None, *bare["word_ids"][b]]
    settings = {"route": "generate", "max_new_tokens": 3}
    made = ask("logprobs", **request, **settings, add_bos=True)["results"]
    want = ask("logprobs", model=model, tokens=tokens, **settings)["results"]
    assert [row["logprobs"] for row in made] == [row["logprobs"] for row in want]


def test_a_pass_gives_the_word_ids_of_the_tokenizer(ask):
    def word_ids(**request):
        return ask(route="tokenize", **request)["word_ids"]

    pair = {"model": "bert", "text": TEXTS, "text_pair": TEXTS[::-1]}
    assert ask("output", **pair)["word_ids"] == word_ids(**pair)
    reply = ask("output", model="t5", text=TEXTS[1], target_text=TEXTS[0])
    assert reply["target_word_ids"] == [[None, *word_ids(model="t5", text=TEXTS[0])[0][:-1]]]


@pytest.mark.parametrize(
    ("model", "result"),
    [("gpt2", "word_logprobs"), ("bert", "word_logprobs"), ("bert-tagger", "entities")],
)
def test_windows_label_the_whole_text_and_leave_a_short_one_alone(ask, model, result):
    request = {"model": model, "text": [CUT_WORDS, TEXTS[0]]}
    reply, whole = ask(result, **request, stride=8), ask(route="tokenize", **request)
    for name in "tokens", "pieces", "offsets":
        assert reply[name][0] == whole[name][0]
    assert reply["windows"][0] > reply["windows"][1] == 1
    assert reply[result][1] == ask(result, model=model, text=TEXTS[0])[result][0]


@pytest.mark.parametrize("stride", [0, 1, 5, 30])
@pytest.mark.parametrize("model", ["bert-tagger", "roberta-tagger"])
def test_entities_are_whole_words_apart_from_one_another(ask, model, stride):
    texts = [*ODD, *(CUT_WORDS[start:] for start in (0, 4, 10, 14))]
    rows = ask("entities", model=model, text=texts, stride=stride)["entities"]
    for text, entities in zip(texts, rows, strict=True):
        reached = 0
        for entity in entities:
            start, end = entity["offsets"]
            assert reached <= start < end
            assert entity["text"] == text[start:end] == text[start:end].strip()
            assert not any(
                0 < at < len(text) and text[at - 1 : at + 1].isalpha() for at in (start, end)
            )
            reached = end
    assert all(rows[len(ODD) :])


def test_composed_and_decomposed_accents_give_the_same_entities(ask):
    text = "ít ís á dóg ón thé mát ít rán"
    rows = ask("entities", model="bert-tagger", text=[text, unicodedata.normalize("NFD", text)])
    composed, decomposed = rows["entities"]
    assert composed
    for a, b in zip(composed, decomposed, strict=True):
        assert (a["label"], a["score"]) == (b["label"], b["score"])
        assert unicodedata.normalize("NFD", a["text"]) == b["text"]


def test_no_answer_is_empty(ask):
    rows = ask("answers", model="roberta-reader", text=["a"] * 3, text_pair=ODD, top_k=100)[
        "answers"
    ]
    assert all(answer["text"].strip() for row in rows for answer in row)
    assert rows[0]
