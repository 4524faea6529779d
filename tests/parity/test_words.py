"""Words and spans of published checkpoints: surprisal, pseudo-log-likelihood, entities, answers
and alignment."""

import contextlib
import json
import random
import unicodedata
from pydoc_data.topics import topics

import pytest

from tests.parity import words
from tests.parity.reference import Reference
from tests.parity.server import download, serving

GPT2, SMOLLM = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
TAGGER, READER = "dslim/bert-base-NER", "distilbert/distilbert-base-cased-distilled-squad"
SENTENCES = [
    "The horse raced past the barn fell.",
    " Åsa's crème brûlée  costs $12.50,\n\ndoesn't it? 👍🏽 注意力\n",
    "Yes",
]
MANUAL = " ".join(topics["execmodel"].split())
PEOPLE = ["Zoë Saldaña", "Antonín Dvořák", "François Hollande", "Søren Kierkegaard", "Ada Lovelace"]
PLACES = ["São Paulo", "Zürich", "Kraków", "New York City", "Reykjavík", "Côte d'Ivoire"]
FIRMS = ["Nestlé", "the United Nations", "Škoda Auto", "AT&T", "Hewlett-Packard"]


def news(n_sentences):
    draw = random.Random(0).choice
    forms = ["{} left {} for a post at {}.", "On Monday, {} flew to {} and spoke to {}."]
    lines = (draw(forms).format(*map(draw, (PEOPLE, PLACES, FIRMS))) for _ in range(n_sentences))
    return " ".join(lines)


@contextlib.contextmanager
def checking(subject, folder, assert_agrees):
    """Gives a function that asserts the same reply of both, and returns attnd's."""
    reference = Reference(folder)
    with serving("--model", folder, "--timeout", "10m") as server:

        def check(result, **request):
            request["return"] = [result]
            reply = server.post("/v1/forward", request)
            assert_agrees(f"{subject}, by words", words.answer(reference, request), reply)
            return reply

        yield check


def with_limit(source, n_tokens, folder):
    """The same checkpoint, said to read fewer tokens."""
    for file in source.iterdir():
        if file.name != "config.json":
            (folder / file.name).symlink_to(file)
    config = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": n_tokens}))
    return folder


@pytest.mark.parametrize("model", [GPT2, SMOLLM])
def test_surprisal(model, assert_agrees):
    with checking(model, download(model), assert_agrees) as check:
        for add_bos in False, True:
            rows = check("word_logprobs", text=SENTENCES, add_bos=add_bos)["word_logprobs"]
            assert [row[0]["logprob"] is not None for row in rows] == [add_bos] * len(rows)


@pytest.mark.parametrize(("model", "n_characters"), [(GPT2, 5500), (SMOLLM, 1500)])
def test_surprisal_in_windows(model, n_characters, tmp_path, assert_agrees):
    folder = download(model) if model == GPT2 else with_limit(download(model), 128, tmp_path)
    with checking(model, folder, assert_agrees) as check:
        for add_bos in False, True:
            reply = check("word_logprobs", text=[MANUAL[:n_characters]], stride=50, add_bos=add_bos)
            assert reply["windows"][0] > 1


@pytest.mark.parametrize("model", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base"])
def test_pseudo_log_likelihood(model, assert_agrees):
    with checking(model, download(model), assert_agrees) as check:
        check("word_logprobs", text=SENTENCES)
        check("word_logprobs", text=["Who lost it?"], text_pair=["The traveler's souvenir."])


def test_entities(assert_agrees):
    composed = [news(3), "🎉 Björk 🙂 met Beyoncé in Malmö🇸🇪, not in 北京.", "Nothing here."]
    with checking(TAGGER, download(TAGGER), assert_agrees) as check:
        found = check("entities", text=composed)["entities"]
        assert {"Björk", "Beyoncé"} <= {entity["text"] for entity in found[1]}
        check("entities", text=[unicodedata.normalize("NFD", text) for text in composed])
        check("entities", text=composed, offset_unit="utf16")
        for stride in 32, 128:
            assert check("entities", text=[news(55)], stride=stride)["windows"][0] > 2


def test_answers(assert_agrees):
    fact = "The lighthouse 🌊 was built in 1874 by Émile Durand, an engineer from Besançon."
    questions = ["Who built the lighthouse?", "When was the lighthouse built?"]
    with checking(READER, download(READER), assert_agrees) as check:
        short = check("answers", text=questions, text_pair=[fact, f"{news(3)} {fact}"])
        assert [row[0]["text"] for row in short["answers"]] == ["Émile Durand", "1874"]
        # The fact lies where the first two windows overlap, and then in the last alone.
        passages = [f"{MANUAL[:2000]} {fact} {MANUAL[2000:4000]}", f"{MANUAL[:4500]} {fact}"]
        long = check("answers", text=questions, text_pair=passages, stride=128, top_k=3)
        assert [row[0]["text"] for row in long["answers"]] == ["Émile Durand", "1874"]
        assert min(long["windows"]) > 1


def test_a_translations_words_and_their_alignment(assert_agrees):
    model = "google-t5/t5-small"
    source = "translate English to German: Yesterday I bought a wonderful bicycle."
    target = "Gestern habe ich ein wunderbares Fahrrad gekauft."
    with checking(model, download(model), assert_agrees) as check:
        texts = {"text": [source], "target_text": [target]}
        check("word_logprobs", **texts)
    request = texts | {"return": ["cross_attention"], "reduce": {"words": True, "rows": "written"}}
    with serving("--model", download(model)) as server:
        reply = server.post("/v1/forward", request)
    want = words.alignment(Reference(download(model)), source, target)
    assert_agrees(f"{model}, by words", want, reply)
