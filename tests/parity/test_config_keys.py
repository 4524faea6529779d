"""Each key that transformers writes in a family's config.json, changed in turn, left out, and under
its other name: attnd gives transformers' result, or refuses that key by name. Likewise each tensor
that a model has a name for.

The families come from the fixtures' table, and the keys from their configuration classes.
"""

import json
import re
import shutil
from copy import deepcopy
from dataclasses import replace
from inspect import get_annotations, signature

import pytest
import torch
import transformers

from tests.fixtures.models.checkpoints import CHECKPOINTS, save
from tests.parity.reference import load_model, logits_of
from tests.parity.server import serving

# Longer than the fixtures' windows. It ends as BART's classifier needs.
TOKENS = [4 + (7 * n) % 17 for n in range(21)] + [2]
TARGET = [3, 9, 5, 12, 8, 6, 15, 4, 11, 7]

UNCHANGED = {"model_type", "architectures", "transformers_version", "_name_or_path", "vocab_size"}
# These say what a call returns, or how it spends memory.
UNCHANGED |= {"return_dict", "output_attentions", "output_hidden_states", "chunk_size_feed_forward"}
# transformers acts on these in any family, but writes them only in some.
UNWRITTEN = {"is_causal": True, "is_decoder": False, "tie_word_embeddings": True}
ROTARIES = [
    {"rope_theta": 7.0},
    {"partial_rotary_factor": 0.5},
    {"rope_type": "linear", "factor": 3.0},
    {"rope_type": "dynamic", "factor": 3.0},
    {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16},
]
# By a pattern of the key, for the values that a type does not suggest.
CHOICES = {
    "act(ivation)?(_function|_fn)?$": ["relu", "gelu_new", "silu", "quick_gelu"],
    "_token_id$": [4, None],
    "eps(ilon)?$": [0.2],
    "^(n_positions|max_position_embeddings)$": [32],
    "^dtype$": ["bfloat16"],
    "^problem_type$": ["regression", "multi_label_classification"],
    "^id2label$": [{0: "only"}],
    "^label2id$": [],
    "^feed_forward_proj$": ["gelu", "gated-silu", "gated-gelu"],
    "^summary_type$": ["mean"],
    "^classifier_pooling$": ["cls", "mean"],
    "^attention_types$": [[[["local"], 2]], [[["local", "global"], 1]]],
}
# A refusal quotes the key, or for these may say what is wrong in words.
REFUSED_AS = {
    "attention_bias": "_proj.bias` is part of a layer",  # transformers drops those in silence.
    "decoder_start_token_id": "start token",
    "relative_attention_max_distance": "longest distance",
    "head_dim": "turn pairs",
    "hidden_size": "turn pairs",
    "rope_parameters": "turn pairs|`partial_rotary_factor`",
}


def type_of(config, key, value):
    if value is not None:
        return type(value)
    hints = (str(get_annotations(cls).get(key)) for cls in type(config).__mro__)
    hint = " ".join(hints)
    return next((kind for kind in (bool, float, int) if kind.__name__ in hint), None)


def other_values(config, key, value):
    for pattern, values in CHOICES.items():
        if re.search(pattern, key):
            return values
    kind = type_of(config, key, value)
    if kind is bool:
        return [not value]
    if kind is int:
        return [1, 4, 2 * value if value and value < 100 else 6, None]
    if kind is float:
        return [3 * value if value else 0.4, None]
    if kind is list:
        return [[item] * len(value) for item in dict.fromkeys(value)] + [value[::-1]]
    if key == "rope_parameters" and "rope_type" in value:
        return [value | change for change in ROTARIES]
    if key == "rope_parameters":  # One for each type of layer.
        return [value | {name: value[name] | change} for name in value for change in ROTARIES]
    raise AssertionError(f"CHOICES needs values for {key}, which is {value!r}")


def respelt(key, alias):
    """Moves a key to another name, or with None leaves it out."""

    def respell(tensors, config):
        section = config.get("text_config", config)
        value = section.pop(key)
        section |= {alias: value} if alias else {}
        return tensors

    return respell


def changes(checkpoint, written):
    """Each changed checkpoint, with a description and the key that a refusal must name."""
    whole = getattr(transformers, checkpoint.architecture).config_class(
        **deepcopy(checkpoint.config)
    )
    is_nested = "text_config" in checkpoint.config
    config = whole.text_config if is_nested else whole
    for key, value in (UNWRITTEN | config.to_dict()).items():
        if key in UNCHANGED:
            continue
        for other in other_values(config, key, value):
            change = {key: other}
            if is_nested:
                change = {"text_config": checkpoint.config["text_config"] | change}
            if other != value:
                yield f"{key}={other}", key, replace(checkpoint, config=checkpoint.config | change)
        if key in written:
            yield f"no {key}", key, replace(checkpoint, respell=respelt(key, None))
    for alias, key in config.attribute_map.items():
        if key in written:
            yield f"{alias} for {key}", alias, replace(checkpoint, respell=respelt(key, alias))


def ask_transformers(folder):
    model = load_model(folder, attn_implementation="eager")
    inputs, request = {"input_ids": torch.tensor([TOKENS])}, {"tokens": TOKENS}
    if model.can_generate() and "decoder_input_ids" in signature(model.forward).parameters:
        inputs["decoder_input_ids"] = torch.tensor([TARGET])
        request["target_tokens"] = TARGET
    with torch.no_grad():
        outputs = model(**inputs, attention_mask=torch.ones(1, len(TOKENS)), use_cache=False)
    name = "output" if "last_hidden_state" in outputs else "logits"
    want = outputs.last_hidden_state if name == "output" else logits_of(outputs)
    if not want.isfinite().all():
        raise ValueError("transformers gives no numbers")
    return request | {"return": [name]}, {name: want}


def plain(checkpoint):
    return replace(checkpoint, tokenizer=None, generation={}, respell=None, pooling=None)


# The first checkpoint of each class: every family, with each of its heads.
CLASSES = {checkpoint.architecture: checkpoint for checkpoint in reversed(CHECKPOINTS.values())}
OF_HEADS = "classif|summary|label|problem|token_id|tie_|act"


@pytest.mark.parametrize("architecture", sorted(CLASSES))
def test_config_keys(architecture, tmp_path_factory, assert_agrees):
    checkpoint, folder = plain(CLASSES[architecture]), tmp_path_factory.mktemp("keys")
    save(checkpoint, folder)
    written = json.loads((folder / "config.json").read_text())
    faults, n_matched = [], 0
    for label, key, changed in changes(checkpoint, written.get("text_config", written)):
        if checkpoint.is_variant and "For" in architecture and not re.search(OF_HEADS, key):
            continue
        shutil.rmtree(folder, ignore_errors=True)
        torch.manual_seed(0)
        try:
            save(changed, folder)
            request, reply = ask_transformers(folder)
        except Exception:  # Not a model: transformers itself cannot make it, load it or run it.
            continue
        try:
            with serving("--model", folder) as server:
                assert_agrees("config keys", reply, server.post("/v1/forward", request))
            n_matched += 1
        except (AssertionError, RuntimeError) as error:
            names = "|".join(filter(None, [f"`{key}`", REFUSED_AS.get(key)]))
            if not re.search(f"did not start.*({names})", str(error)):
                faults.append(f"{label}: {str(error).splitlines()[0]}")
    assert not faults, "\n".join(faults)
    assert n_matched >= 10


def whole_state(architecture, folder):
    """Every name that PyTorch has for a tensor, as a training loop saves them."""
    torch.manual_seed(0)
    save(plain(CLASSES[architecture]), folder)
    state = load_model(folder).state_dict()
    for file in folder.glob("model*"):
        file.unlink()
    return state


@pytest.mark.parametrize("architecture", sorted(CLASSES))
def test_every_stored_tensor_counts(architecture, tmp_path, assert_agrees):
    """Tensors that are tied or computed get values of their own, which transformers then uses."""
    state = whole_state(architecture, tmp_path)
    noisy = {name: t + 0.1 * torch.randn_like(t.float()) for name, t in state.items()}
    torch.save(noisy, tmp_path / "pytorch_model.bin")
    request, reply = ask_transformers(tmp_path)
    with serving("--model", tmp_path) as server:
        assert_agrees("stored tensors", reply, server.post("/v1/forward", request))


@pytest.mark.parametrize("architecture", sorted(CLASSES))
def test_a_wrappers_prefix(architecture, tmp_path, assert_agrees):
    state = whole_state(architecture, tmp_path)
    torch.save(state, tmp_path / "pytorch_model.bin")
    request, reply = ask_transformers(tmp_path)
    wrapped = {f"module._orig_mod.{name}": tensor for name, tensor in state.items()}
    torch.save(wrapped, tmp_path / "pytorch_model.bin")
    with serving("--model", tmp_path) as server:
        assert_agrees("stored tensors", reply, server.post("/v1/forward", request))
