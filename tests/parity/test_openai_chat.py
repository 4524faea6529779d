"""Chat through OpenAI's clients and LangChain, unchanged, against transformers on a real model."""

import json
import re
import subprocess
import sys
import typing
from pathlib import Path

import openai
import pytest
import torch
from langchain_core.messages import ChatMessage
from langchain_openai import ChatOpenAI
from openai.types import Completion, completion_create_params
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.chat import completion_create_params as chat_create_params
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.parity.server import download, serving

ROOT = Path(__file__).parents[2]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PLAIN = "plain"  # has no chat template
MESSAGES = [
    {"role": "system", "content": "Answer in one short sentence."},
    {"role": "user", "content": "My café is in Zürich ☕."},
    {"role": "assistant", "content": "That sounds lovely."},
    {"role": "user", "content": "Where is my café?"},
]
GREEDY = {"model": MODEL, "messages": MESSAGES, "temperature": 0}
WATCH = {"return": ["attention"], "select": {"layers": [-1]}, "reduce": {"groups": "messages"}}
# Each with the `param` and some words of its error.
MISTAKES = [
    ({"messages": [{"role": "usr", "content": "Hi"}]}, "messages[0].role", "user"),
    ({"messages": []}, "messages", "one or more"),
    ({"messages": [{"role": "user", "content": "a b " * 5000}]}, "messages", "at most 8192"),
    ({"model": PLAIN}, "messages", "chat template"),
]


@pytest.fixture(scope="module")
def base_url():
    plain = ROOT / "tests/fixtures/models/gpt2"
    with serving("--model", f"{MODEL}={download(MODEL)}", "--model", f"{PLAIN}={plain}") as server:
        yield f"http://127.0.0.1:{server.port}/v1"


@pytest.fixture(scope="module")
def client(base_url):
    with openai.OpenAI(base_url=base_url, api_key="unused", max_retries=0) as opened:
        yield opened


@pytest.fixture(scope="module")
@torch.no_grad()
def expected():
    """transformers' answer, which runs to its end token, and what its last layer looked at."""
    folder = download(MODEL)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    prompt = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True, tokenize=False)
    encoding = tokenizer(prompt, add_special_tokens=False, return_offsets_mapping=True)
    n_prompt = len(encoding.input_ids)
    ids = model.generate(torch.tensor([encoding.input_ids]), max_new_tokens=60, do_sample=False)
    tokens = ids[0, n_prompt:]
    assert tokens[-1] == tokenizer.eos_token_id
    output = model(ids[:, :-1], output_attentions=True)
    weights = output.attentions[-1][:, :, n_prompt - 1 :]
    starts, ends = torch.tensor(encoding.offset_mapping).T
    members = []
    for message in MESSAGES:
        start = prompt.index(message["content"])
        members.append((ends > start) & (starts < start + len(message["content"])))
    matrix = torch.stack([*members, ~torch.stack(members).any(0)], 1).float()
    return {
        "prompt": prompt,
        "text": tokenizer.decode(tokens, skip_special_tokens=True),
        "tokens": tokens.tolist(),
        "logprobs": output.logits[0, n_prompt - 1 :].log_softmax(-1)[range(len(tokens)), tokens],
        "attention": torch.cat([weights[..., :n_prompt] @ matrix, weights[..., n_prompt:]], -1),
        "usage": (n_prompt, len(tokens)),
    }


def assert_is_the_answer(reply, expected):
    (choice,) = reply["choices"]
    assert (choice["message"]["role"], choice["finish_reason"]) == ("assistant", "stop")
    assert choice["message"]["content"] == expected["text"]
    steps = choice["logprobs"]["content"]
    found = torch.tensor([step["logprob"] for step in steps])
    torch.testing.assert_close(found, expected["logprobs"], atol=1e-3, rtol=0)
    assert bytes(byte for step in steps[:-1] for byte in step["bytes"]).decode() == expected["text"]
    assert all(step["top_logprobs"][0]["logprob"] == step["logprob"] for step in steps)
    usage = reply["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == expected["usage"]


def ask_python(client):
    request = GREEDY | {"logprobs": True, "top_logprobs": 2}
    with client.chat.completions.stream(
        **request, stream_options={"include_usage": True}
    ) as stream:
        streamed = stream.get_final_completion()
    whole = client.chat.completions.create(**request, extra_body=WATCH)
    refusals = []
    for fields, *_ in MISTAKES:
        for stream in False, True:
            with pytest.raises(openai.APIStatusError) as refusal:
                client.chat.completions.create(**GREEDY | fields, stream=stream)
            error = refusal.value
            refusals.append([refusal.typename, error.param, error.message])
    return {"whole": whole.model_dump(), "streamed": streamed.model_dump(), "refusals": refusals}


def ask_node(client):
    request = GREEDY | {"logprobs": True, "top_logprobs": 2}
    task = {"request": request, "extra": WATCH, "mistakes": [each[0] for each in MISTAKES]}
    command = ["node", ROOT / "tests/parity/node/chat.mjs", str(client.base_url), json.dumps(task)]
    return json.loads(subprocess.check_output(command, timeout=600))


@pytest.mark.parametrize("ask", [ask_python, ask_node])
def test_openais_client(ask, client, expected):
    answers = ask(client)
    assert_is_the_answer(answers["whole"], expected)
    assert_is_the_answer(answers["streamed"], expected)
    choice = answers["whole"]["choices"][0]
    assert choice["tokens"] == expected["tokens"]
    assert answers["whole"]["prompt"] == expected["prompt"]
    assert [group["text"] for group in choice["groups"]] == [m["content"] for m in MESSAGES] + [
        None
    ]
    found = torch.tensor(choice["attention"])
    torch.testing.assert_close(found, expected["attention"], atol=1e-4, rtol=0)
    twice = [mistake for mistake in MISTAKES for _ in range(2)]
    for (kind, param, message), (_, culprit, words) in zip(answers["refusals"], twice, strict=True):
        assert (kind, param) == ("UnprocessableEntityError", culprit)
        assert words in message


def test_langchain(base_url, expected):
    def chat(model=MODEL):
        options = {"temperature": 0, "stream_usage": True, "max_retries": 0}
        return ChatOpenAI(base_url=base_url, api_key="unused", model=model, **options)

    first, *rest = chat().stream(MESSAGES)
    for answer in chat().invoke(MESSAGES), sum(rest, first):
        assert answer.content == expected["text"]
        assert answer.response_metadata["finish_reason"] == "stop"
        usage = answer.usage_metadata
        assert (usage["input_tokens"], usage["output_tokens"]) == expected["usage"]
    for fields, _, words in MISTAKES:
        request = GREEDY | fields
        messages = [ChatMessage(**message) for message in request["messages"]]
        with pytest.raises(openai.UnprocessableEntityError, match=words):
            chat(request["model"]).invoke(messages)


@pytest.mark.parametrize(
    ("path", "published"),
    [
        ("/v1/completions", completion_create_params.CompletionCreateParamsStreaming),
        ("/v1/chat/completions", chat_create_params.CompletionCreateParamsStreaming),
    ],
)
def test_every_field_that_openai_publishes_is_known(client, path, published):
    document = client.get(str(client.base_url.join("/openapi.json")), cast_to=object)
    content = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]
    schema = document["components"]["schemas"][content["schema"]["$ref"].rsplit("/")[-1]]
    assert typing.get_type_hints(published).keys() <= schema["properties"].keys()


def test_replies_are_of_the_types_that_openai_publishes(client):
    """The client itself builds its objects without checking them."""
    chat, completions = client.chat.completions, client.completions
    request = GREEDY | {"max_tokens": 2, "n": 2, "logprobs": True, "top_logprobs": 1}
    ChatCompletion.model_validate_json(chat.with_raw_response.create(**request).text, strict=True)
    reply = completions.with_raw_response.create(model=MODEL, prompt="A", max_tokens=2, logprobs=1)
    Completion.model_validate_json(reply.text, strict=True)
    options = {"stream": True, "stream_options": {"include_usage": True}}
    with chat.with_streaming_response.create(**request, **options) as stream:
        *chunks, done = (line.removeprefix("data: ") for line in stream.iter_lines() if line)
    assert (len(chunks), done) == (7, "[DONE]")
    for chunk in chunks:
        ChatCompletionChunk.model_validate_json(chunk, strict=True)


def test_the_readmes_example_prints_what_the_readme_shows(base_url):
    pattern = r"^```python\n(.*?)^```\n\n```\n(.*?)^```"
    program, shown = re.search(pattern, (ROOT / "README.md").read_text(), re.M | re.S).groups()
    assert len([line for line in program.splitlines() if line]) <= 10
    program = program.replace("http://localhost:8080/v1", base_url)
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == shown
