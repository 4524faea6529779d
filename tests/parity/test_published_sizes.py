"""Families with no published checkpoint at hand: random BF16 weights, in shards, at the sizes of
the smallest published model, served with the default limits.

A model of over two billion parameters keeps its widths but only its first few layers, one of each
kind among them, so that its float32 reference fits in memory.
"""

import random
import shutil

import pytest
import torch
import transformers

from tests.parity.reference import Reference
from tests.parity.server import serving


def sizes(layers, width, ffn, heads, key_heads, vocabulary, theta=None, **more):
    shape = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": ffn}
    shape |= {"num_attention_heads": heads, "num_key_value_heads": key_heads}
    rotary = {"rope_parameters": {"rope_type": "default", "rope_theta": theta}} if theta else {}
    return shape | rotary | {"vocab_size": vocabulary} | more


TIED = {"tie_word_embeddings": True}
OPUS_MT = {"vocab_size": 58101, "pad_token_id": 58100, "decoder_start_token_id": 58100}
OPUS_MT |= {"d_model": 512, "activation_function": "swish", "scale_embedding": True}
for stack in ("encoder", "decoder"):
    OPUS_MT |= {f"{stack}_layers": 6, f"{stack}_attention_heads": 8, f"{stack}_ffn_dim": 2048}

# What is not given is the default of the family's configuration class.
MODELS = {
    "TinyStories-1M": (
        "GPTNeoForCausalLM",
        {"hidden_size": 64, "num_layers": 8, "attention_types": [[["global", "local"], 4]]},
    ),
    "opt-125m": ("OPTForCausalLM", {}),
    "Mistral-7B": ("MistralForCausalLM", {"num_hidden_layers": 2}),
    "Qwen2.5-0.5B": ("Qwen2ForCausalLM", sizes(24, 896, 4864, 14, 2, 151936, 1e6, **TIED)),
    "Qwen3-0.6B": ("Qwen3ForCausalLM", sizes(28, 1024, 3072, 16, 8, 151936, 1e6, **TIED)),
    "gemma-2-2b": ("Gemma2ForCausalLM", {"num_hidden_layers": 2}),
    "gemma-3-270m": ("Gemma3ForCausalLM", sizes(18, 640, 2048, 4, 1, 262144, sliding_window=512)),
    "OLMo-2-1B": ("Olmo2ForCausalLM", sizes(16, 2048, 8192, 16, 16, 100352, 5e5)),
    "Phi-3-mini": ("Phi3ForCausalLM", {"num_hidden_layers": 2, "sliding_window": 2047}),
    "SmolLM3-3B": ("SmolLM3ForCausalLM", {"num_hidden_layers": 4}),
    "electra-small": ("ElectraForPreTraining", {}),
    "camembert-base": (
        "CamembertForMaskedLM",
        {"vocab_size": 32005, "max_position_embeddings": 514, "type_vocab_size": 1},
    ),
    "mt5-small": ("MT5ForConditionalGeneration", {}),
    "opus-mt": ("MarianMTModel", OPUS_MT | {"init_std": 0.04}),
}


def save(name, folder):
    architecture, settings = MODELS[name]
    model_class = getattr(transformers, architecture)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**settings))
    for tensor in model.parameters():
        if tensor.dim() == 1:  # Biases start at 0 and norms at 1, which would hide a lost term.
            tensor.data.add_(0.1 * torch.randn_like(tensor))
    model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="500MB")


def requests(reference):
    draw = random.Random(0)

    def row(length):
        return [draw.randrange(5, reference.config.vocab_size - 5) for _ in range(length)]

    # A decoder's row reaches past Gemma 3's window of 512.
    request = {"tokens": [row(540 if reference.is_decoder_only else 512)]}
    request["return"] = ["output", "attention", "hidden_states", "logits"]
    request["select"] = {"positions": [0, 300, -1]}
    if reference.has_two_stacks:
        request["target_tokens"] = [row(8)]
        request["return"] += ["decoder_attention", "cross_attention"]
    yield request
    if reference.model.can_generate():
        yield {"tokens": [row(6), row(3)], "max_new_tokens": 4, "beams": 1}
    if reference.has_two_stacks:
        yield {"tokens": [row(6), row(3)], "max_new_tokens": 8, "beams": 4, "length_penalty": 1}


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_transformers(name, tmp_path, assert_same_reply):
    save(name, tmp_path)
    reference = Reference(tmp_path)
    with serving("--model", tmp_path) as server:
        for request in requests(reference):
            assert_same_reply(f"{name}, random", server, reference, request)
    shutil.rmtree(tmp_path)  # pytest would keep these gigabytes for three runs.
