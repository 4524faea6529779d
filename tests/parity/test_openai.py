"""OpenAI's own clients and LangChain, unchanged, against sentence-transformers' vectors."""

import json
import subprocess
from pathlib import Path

import openai
import pytest
import torch
from langchain_openai import OpenAIEmbeddings
from sentence_transformers import SentenceTransformer

from tests.parity.server import serving

HERE = Path(__file__).parent
FOLDER = HERE.parent / "fixtures" / "models" / "sentence-mean"
MODEL = "org/sentences"  # the clients escape the slash in a path
KEY = "a-key-for-this-test"
TEXTS = ["the cat sat on the mat", "a dog"]


@pytest.fixture(scope="module")
def base_url():
    with serving("--model", f"{MODEL}={FOLDER}", "--api-key", KEY) as server:
        yield f"http://127.0.0.1:{server.port}/v1"


@pytest.fixture(scope="module")
def vectors():
    return SentenceTransformer(str(FOLDER), device="cpu").encode(TEXTS, convert_to_tensor=True)


def ask_python(base_url):
    with openai.OpenAI(base_url=base_url, api_key=KEY, max_retries=0) as client:
        create = client.embeddings.create
        with pytest.raises(openai.APIStatusError) as refusal:
            create(model="absent", input=TEXTS)
        return {
            "default": create(model=MODEL, input=TEXTS).model_dump(),
            "float": create(model=MODEL, input=TEXTS, encoding_format="float").model_dump(),
            "names": [entry.id for entry in client.models.list()],
            "retrieved": client.models.retrieve(MODEL).model_dump(),
            "refusal": {"kind": refusal.typename, "param": refusal.value.param},
        }


def ask_node(base_url):
    command = ["node", HERE / "node" / "client.mjs", base_url, KEY, MODEL, json.dumps(TEXTS)]
    return json.loads(subprocess.check_output(command, timeout=60))


@pytest.mark.parametrize("ask", [ask_python, ask_node])
def test_client(ask, base_url, vectors):
    answers = ask(base_url)
    for reply in answers["default"], answers["float"]:
        assert (reply["object"], reply["model"]) == ("list", MODEL)
        assert [item["index"] for item in reply["data"]] == [0, 1]
        assert reply["usage"]["total_tokens"] == reply["usage"]["prompt_tokens"] > 0
        found = torch.tensor([item["embedding"] for item in reply["data"]])
        torch.testing.assert_close(found, vectors, atol=1e-5, rtol=0)
    assert sorted(answers["names"]) == sorted([MODEL, "tiny", "dates"])
    assert (answers["retrieved"]["id"], answers["retrieved"]["object"]) == (MODEL, "model")
    assert answers["refusal"] == {"kind": "NotFoundError", "param": "model"}


def test_langchain(base_url, vectors):
    embeddings = OpenAIEmbeddings(
        base_url=base_url, api_key=KEY, model=MODEL, check_embedding_ctx_length=False
    )
    found = torch.tensor([*embeddings.embed_documents(TEXTS), embeddings.embed_query(TEXTS[1])])
    torch.testing.assert_close(found, vectors[[0, 1, 1]], atol=1e-5, rtol=0)
