"""/v1/rerank against sentence-transformers' CrossEncoder."""

import itertools
import shutil
from pathlib import Path

import pytest
import torch
from sentence_transformers import CrossEncoder
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from tests.parity.server import download, serving

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "How many people live in Zürich?"


def documents():
    cities = ["Zürich", "Berlin", "北京", "São Paulo", "Lagos", "Oslo", "Quito"]
    forms = [
        "{} has {} inhabitants.",
        "In {}, a tram ticket costs {} cents 🚋",
        "THE POPULATION OF {} grew by {} last year,\nmostly through migration.",
        "{}: {} museums",
    ]
    short = [
        form.format(city, number)
        for city, form, number in itertools.product(cities, forms, [7**n for n in range(7)])
    ]
    return [*short, "", " ", " ".join(short[:20]), " ".join(short)]  # the last is too long


def by_index(results):
    return [result["relevance_score"] for result in sorted(results, key=lambda r: r["index"])]


def test_200_documents(assert_agrees):
    folder, texts = download(MODEL), documents()
    assert len(texts) == 200
    reference = CrossEncoder(str(folder), device="cpu")
    pairs = [(QUERY, text) for text in texts]
    logits = reference.predict(pairs, activation_fn=torch.nn.Identity(), convert_to_tensor=True)
    request = {"query": QUERY, "documents": texts, "truncate": True}
    with serving("--model", folder, "--max-batch", 64) as server:
        raw = server.post("/v1/rerank", request | {"raw_scores": True})["results"]
        best = server.post("/v1/rerank", request | {"top_n": 10})["results"]
    assert_agrees(MODEL, {"scores": logits}, {"scores": by_index(raw)})
    scores, indices = logits.sigmoid().topk(10)
    assert [result["index"] for result in best] == indices.tolist()
    assert_agrees(MODEL, {"scores": scores}, {"scores": [r["relevance_score"] for r in best]})


@pytest.mark.parametrize("family", ["roberta", "llama", "bart"])
def test_other_architectures(family, tmp_path, assert_agrees):
    source, texts = Path("tests/fixtures/models", family), ["a dog ran", "the cat sat on a mat"]
    config = AutoConfig.from_pretrained(source, num_labels=1, initializer_range=0.5, init_std=0.5)
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    model.save_pretrained(tmp_path)
    for file in source.glob("tokenizer*.json"):
        shutil.copy(file, tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    with torch.no_grad():
        want = [model(tokenizer("a cat", text, return_tensors="pt").input_ids) for text in texts]
    request = {"query": "a cat", "documents": texts, "raw_scores": True}
    with serving("--model", tmp_path) as server:
        got = by_index(server.post("/v1/rerank", request)["results"])
    assert_agrees(f"{family} reranker", {"s": torch.cat([w.logits[0] for w in want])}, {"s": got})
