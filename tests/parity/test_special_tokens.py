"""/v1/models lists the special tokens that transformers' tokenizer has."""

import json
from pathlib import Path
from urllib.request import urlopen

import pytest
from transformers import AutoTokenizer

from tests.parity.server import download, serving

FIXTURES = ["bert", "roberta", "xlm-roberta", "mpnet", "gpt2", "llama", "t5", "bart"]
PUBLISHED = ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "google-t5/t5-small"]
PUBLISHED += ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
PUBLISHED += ["answerdotai/ModernBERT-base", "EleutherAI/pythia-160m"]


@pytest.mark.parametrize("name", [*FIXTURES, *PUBLISHED])
def test_special_tokens(name):
    folder = download(name) if "/" in name else Path("tests/fixtures/models", name)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    expected = {
        role.removesuffix("_token"): {"text": text, "id": tokenizer.convert_tokens_to_ids(text)}
        for role, text in tokenizer.special_tokens_map.items()
    }
    with serving(f"--model=m={folder}") as server:
        about = json.load(urlopen(f"http://127.0.0.1:{server.port}/v1/models/m"))
    assert about["special_tokens"] == expected
