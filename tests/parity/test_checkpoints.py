"""Published checkpoints against transformers: the same request goes to both."""

from contextlib import ExitStack
from pydoc_data.topics import topics

import pytest
import torch
import transformers

from tests.parity.reference import Reference
from tests.parity.server import download, serving

TEXTS = [
    "The animal didn't cross the street because it was too tired.",
    "고양이가 매트 위에 앉았다. 注意力就是一切。",
    "Crème brûlée, naïve façade, Åsa's Größe 🙂👍🏽 #1!",
    "Yes",
]
PAIRS = {
    "text": ["How many people live in Berlin?", "A man is playing a guitar."],
    "text_pair": ["Berlin has about 3.5 million inhabitants.", "Someone makes music."],
}
PROMPTS = ["The capital of France is", "Once upon a time, in a village by the sea, there"]
TASKS = [
    "translate English to German: The house is wonderful.",
    "summarize: The storm closed every road on the island, so the school stayed shut for a week.",
]
TRANSLATION = {
    "text": TASKS,
    "target_text": ["Das Haus ist wunderbar.", "A storm shut the school."],
}
EVERY_POINT = ["embed", "layers.*.*", "layers.*.*.*"]
STATES = ["output", "attention", "hidden_states"]
TWO_STACKS = [*STATES, "encoder_output", "decoder_hidden_states"]
TWO_STACKS += ["decoder_attention", "cross_attention"]


def results(*names, **request):
    return request | {"return": list(names)}


def padded(*names, side="right"):
    """What a Hugging Face tokenizer makes of a batch, posted as it is."""

    def build(reference):
        tokenizer = transformers.AutoTokenizer.from_pretrained(reference.folder, padding_side=side)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        batch = dict(tokenizer(TEXTS[:3], padding=True))
        # In a decoder, left padding sees no key, and transformers has no meaningful answer for it.
        real = {"select": {"positions": list(range(-8, 0))}} if side == "left" else {}
        return results(*names, tokens=batch.pop("input_ids"), **batch, **real)

    return build


def long_text(*names, **request):
    """512 tokens of the Python manual, which every installation has."""

    def build(reference):
        ids = reference.tokenizer.encode(" ".join(topics["execmodel"].split())).ids
        return results(*names, tokens=[[*ids[:511], ids[-1]]], **request)

    return build


def edits(stack="", **request):
    """Every operation, and every kind of point, in passes of two rows."""
    groups = {
        "ablation": [{"at": "layers.2.attn.z", "op": "zero", "heads": [1, 5]}],
        "patching": [
            {"at": "layers.1.resid_pre", "op": "copy", "from_row": 0, "positions": [2]},
            {"at": "layers.3.attn.v", "op": "copy", "from_row": 1, "rows": [0], "heads": [2]},
        ],
        "attention edits": [
            {"at": "layers.*.attn.q", "op": "scale", "value": 0.5, "heads": [0]},
            {"at": "layers.1.attn.k", "op": "zero", "positions": [1]},
            {"at": "layers.2.attn.scores", "op": "set", "value": 0, "heads": [3]},
            {"at": "layers.3.attn.pattern", "op": "add", "value": 0.1, "positions": [-2]},
            {"at": "layers.4.attn.out", "op": "scale", "value": -1, "rows": [1]},
        ],
        "residual and feed-forward edits": [
            {"at": "embed", "op": "scale", "value": 0.5, "positions": [1]},
            {"at": "layers.0.ffn.pre", "op": "add", "value": 0.25},
            {"at": "layers.1.ffn.post", "op": "zero", "positions": [-1]},
            {"at": "layers.2.ffn.out", "op": "set", "value": 0.5, "rows": [0]},
            {"at": "layers.2.ffn.out", "op": "scale", "value": -2, "positions": [3]},
            {"at": "layers.3.resid_mid", "op": "scale", "value": 1.5, "positions": [2]},
            {"at": "layers.4.resid_post", "op": "add", "value": 1, "positions": [0, -1]},
        ],
    }
    return {
        f"{stack}{name}": request | {"edits": [e | {"at": stack + e["at"]} for e in group]}
        for name, group in groups.items()
    }


def steering(reference):
    vector = torch.linspace(-2, 2, reference.config.hidden_size).tolist()
    edit = {"at": "layers.3.resid_pre", "op": "add", "value": vector, "positions": [-1]}
    return results("output", text=TEXTS[:1], edits=[edit])


def generation(texts, *, lengths=(0.6, 2.0), shown=("attention",)):
    request = {"text": texts, "max_new_tokens": 20}
    beams = {
        f"4 beams, length penalty {penalty}": request | {"beams": 4, "length_penalty": penalty}
        for penalty in lengths
    }
    return {"greedy": results(*shown, beams=1, **request), **beams}


def encoder(*head):
    return {
        "texts": results(*STATES, "pooled", *head, text=TEXTS),
        "pairs": results(*STATES, *head, **PAIRS),
        "padded": padded(*STATES, "pooled", *head),
    }


DECODER = {
    "texts": results(*STATES, "logits", "pooled", text=TEXTS),
    "loss": results("loss", "logprobs", text=TEXTS[:3]),
    "left padding": padded("output", "attention", "logits", side="left"),
}
FULL_LENGTH = {
    "512 tokens": long_text(*STATES),
    "512 tokens' logits": long_text("logits"),
}
TWO_STACK = {
    "translation": results(*TWO_STACKS, "logits", "loss", "logprobs", **TRANSLATION),
    "padded": padded(*TWO_STACKS, "logits"),
    **generation(TASKS, shown=("attention", "cross_attention")),
}
# Rows of equal length in each of the three tokenizers, which copying between rows needs.
TWINS = [
    "When John and Mary went home, John gave it to",
    "When Mary and John went home, Mary gave it to",
]
INSIDE = {
    "activations": results("output", text=TWINS, activations=[*EVERY_POINT, "pos_embed"]),
    "logit lens": results("predictions", "logit_lens", text=PROMPTS[:1], top_k=2),
    "steering": steering,
    **edits(**results("output", "attention", "logits", text=TWINS)),
}
T5_PASS = results("output", "cross_attention", "logits", text=TWINS, target_text=TWINS)
T5_INSIDE = {
    "activations": T5_PASS | {"activations": EVERY_POINT + [f"decoder.{p}" for p in EVERY_POINT]},
    "cross-attention edits": T5_PASS
    | {"edits": [{"at": "decoder.layers.*.cross.z", "op": "zero", "heads": [2]}]},
    **edits(**T5_PASS),
    **edits("decoder.", **T5_PASS),
}
LABELLED = {"labels": results("predictions", text=TEXTS[:1], top_k=2)}
SILENCED = [{"at": "layers.*.attn.z", "op": "zero", "heads": [0, 7]}]

MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": encoder(),
    "distilbert/distilgpt2": DECODER | generation(PROMPTS, lengths=[1.0]),
    "google-t5/t5-small": TWO_STACK
    | T5_INSIDE
    | {
        "512 tokens": long_text(
            "output", "encoder_output", "attention", "cross_attention", "logits"
        )
    }
    | {"512 tokens' hidden states": long_text("hidden_states", "decoder_hidden_states")},
    "google-bert/bert-base-uncased": encoder("logits") | FULL_LENGTH | INSIDE,
    "openai-community/gpt2": DECODER
    | {"padded": padded(*STATES, "logits", "loss")}
    | FULL_LENGTH
    | INSIDE
    | generation(PROMPTS)
    | {"greedy, heads zeroed": generation(PROMPTS)["greedy"] | {"edits": SILENCED}},
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": encoder("logits") | LABELLED,
    "distilbert/distilbert-base-cased-distilled-squad": {"pairs": encoder("logits")["pairs"]},
    "FacebookAI/roberta-base": encoder("logits") | {"512 tokens": long_text("output")},
    "FacebookAI/xlm-roberta-base": encoder()
    | {"logits": results("logits", text=TEXTS[1:2], select={"positions": [1, -2]})},
    "sentence-transformers/all-mpnet-base-v2": encoder(),
    "cross-encoder/ms-marco-MiniLM-L6-v2": encoder("logits"),
    "dslim/bert-base-NER": encoder("logits") | LABELLED,
    "google/flan-t5-small": TWO_STACK,
    "facebook/bart-large-mnli": {
        "pairs": results(*TWO_STACKS, "logits", **PAIRS),
        "padded": padded(*TWO_STACKS, "logits"),
        **LABELLED,
    },
    "HuggingFaceTB/SmolLM2-135M-Instruct": DECODER | generation(PROMPTS, lengths=[1.0]),
    "EleutherAI/pythia-160m": DECODER | FULL_LENGTH | generation(PROMPTS, lengths=[1.0]),
    "answerdotai/ModernBERT-base": encoder("logits")
    | FULL_LENGTH
    # All of its attention would be over the limit on values. These are a global and a local layer.
    | {"512 tokens": long_text(*STATES, select={"layers": [0, 1, 20, 21]})},
}
QUICK = {
    "sentence-transformers/all-MiniLM-L6-v2": {"texts", "pairs", "padded"},
    "distilbert/distilgpt2": {*DECODER, "greedy"},
    "google-t5/t5-small": set(TWO_STACK),
}


@pytest.fixture(scope="module")
def load():
    """Gives a model's server and reference. The last model asked for stays loaded."""
    current = {}
    with ExitStack() as servers:

        def load(model):
            if model not in current:
                current.clear()
                servers.close()
                folder = download(model)
                server = servers.enter_context(serving("--model", folder))
                current[model] = server, Reference(folder)
            return current[model]

        yield load


def cases():
    for model, requests in MODELS.items():
        for name in requests:
            marks = [pytest.mark.quick] if name in QUICK.get(model, ()) else []
            yield pytest.param(model, name, id=f"{model.rpartition('/')[2]}: {name}", marks=marks)


@pytest.mark.parametrize(("model", "name"), list(cases()))
def test_agrees_with_transformers(load, assert_same_reply, model, name):
    server, reference = load(model)
    request = MODELS[model][name]
    request = request(reference) if callable(request) else request
    assert_same_reply(model, server, reference, request)


@pytest.mark.quick
def test_t5_translates_with_default_settings(load, assert_agrees):
    server, reference = load("google-t5/t5-small")
    reply = server.post("/v1/generate", results("cross_attention", text=TASKS[0]))
    assert reply["results"][0]["text"] == "Das Haus ist wunderbar."
    spelt_out = results("cross_attention", text=TASKS[:1], max_new_tokens=32, beams=1)
    assert_agrees("google-t5/t5-small", reference.generate(spelt_out), reply)


def test_flan_t5_reads_sentinels_as_it_was_trained(load):
    server, reference = load("google/flan-t5-small")
    text = "The <extra_id_0> walks in <extra_id_1> park"
    request = {"text": [text], "max_new_tokens": 20, "beams": 1}
    expected = reference.generate(request)["results"][0]["text"]
    assert expected == "The park is a small park with a large pond."
    assert server.post("/v1/generate", request)["results"][0]["text"] == expected


@pytest.mark.quick
def test_the_hooks_leave_transformers_results_alone(load):
    _, reference = load("google-t5/t5-small")
    request = padded("logits", "attention", "decoder_attention", "cross_attention")(reference)
    request["target_tokens"] = request["tokens"]
    watched = reference.forward(request)
    with torch.no_grad():
        plain = reference.model(**reference.inputs(request), output_attentions=True)
    torch.testing.assert_close(watched["logits"], plain.logits, atol=1e-4, rtol=1e-5)
    torch.testing.assert_close(watched["attention"], torch.stack(plain.encoder_attentions))
    torch.testing.assert_close(watched["decoder_attention"], torch.stack(plain.decoder_attentions))
    torch.testing.assert_close(watched["cross_attention"], torch.stack(plain.cross_attentions))
