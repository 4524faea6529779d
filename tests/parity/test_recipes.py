"""Runs the code in docs/recipes.md against the published checkpoints, and checks what it finds."""

import contextlib
import io
import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.parity import neurons, words
from tests.parity.reference import Reference
from tests.parity.server import PROGRAM, download, serving

MODEL = "openai-community/gpt2"
PAGE = Path(__file__).resolve().parents[2] / "docs/recipes.md"
INTERPRETERS = {
    "sh": ["bash", "-euo", "pipefail", "-c"],
    "js": ["node", "--input-type=module", "--eval"],
}
SENTENCE = "The cat sat on the mat"


def read_recipes():
    """Each block's language and code, and its output: the `text` block after it, if any. The
    `shell` block starts the server."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", PAGE.read_text(), re.M | re.S)
    return [
        (language, code, after if kind == "text" else "")
        for (language, code), (kind, after) in zip(blocks, [*blocks[1:], ("", "")], strict=True)
        if language not in ("text", "shell")
    ]


RECIPES = read_recipes()
MODELS = re.findall(r"--model (\S+)", PAGE.read_text().split("```")[1])


@dataclass
class Notebook:
    folder: Path
    variables: dict = field(default_factory=dict)
    printed: list = field(default_factory=list)
    after: dict = field(default_factory=dict)

    def run(self, language, code):
        if language == "python":
            with contextlib.chdir(self.folder), contextlib.redirect_stdout(io.StringIO()) as out:
                exec(code, self.variables)
            self.printed.append(out.getvalue())
            self.after[code] = dict(self.variables)
        else:
            command = [*INTERPRETERS[language], code]
            env = os.environ | {"PATH": f"{Path(PROGRAM).resolve().parent}:{os.environ['PATH']}"}
            out = subprocess.check_output(command, cwd=self.folder, env=env, text=True)
            self.printed.append(out)

    def recipe(self, marker):
        """The variables, as the first Python block that holds `marker` left them."""
        return next(variables for code, variables in self.after.items() if marker in code)

    def value_in(self, page, marker):
        """The JSON that follows the last `marker` in a page that a recipe wrote."""
        _, after = (self.folder / page).read_text().rsplit(marker, 1)
        return json.JSONDecoder().raw_decode(after.lstrip())[0]


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    notebook = Notebook(tmp_path_factory.mktemp("recipes"))
    models = (f"--model={name}={download(name)}" for name in MODELS)
    with serving("--serve-weights", *models) as server:
        for language, code, _ in RECIPES:
            notebook.run(language, code.replace("localhost:8080", f"127.0.0.1:{server.port}"))
    return notebook


@pytest.fixture(scope="module")
def gpt2():
    model = AutoModelForCausalLM.from_pretrained(download(MODEL), attn_implementation="eager")
    return model.requires_grad_(False)


def tokenize(text):
    return AutoTokenizer.from_pretrained(download(MODEL))(text, return_tensors="pt").input_ids


@pytest.fixture(scope="module")
def reference(gpt2):
    """What transformers computes for the sentence that the first recipes send."""
    return gpt2(tokenize(SENTENCE), output_attentions=True, output_hidden_states=True)


def editing(gpt2, layer, head, change):
    """A context in which `change` gets that head's (B,T,d) result, to alter in place."""
    return gpt2.transformer.h[layer].attn.c_proj.register_forward_pre_hook(
        lambda _, inputs: change(inputs[0].unflatten(-1, (12, 64))[:, :, head])
    )


def zero(z):
    z[:] = 0


def patch_last_position(z):
    z[2, -1] = z[0, -1]


def best_heads(scores, n):
    layers, heads = np.unravel_index(np.argsort(-scores, axis=None)[:n], scores.shape)
    return {f"{layer}.{head}" for layer, head in zip(layers, heads, strict=True)}


@pytest.mark.parametrize("index", range(len(RECIPES)))
def test_a_recipe_prints_what_the_page_shows(notebook, index):
    _, code, shown = RECIPES[index]
    assert notebook.printed[index] == shown, code


@pytest.mark.parametrize("page", ["head_view.html", "model_view.html"])
def test_bertviz_draws_the_attention_of_transformers(notebook, reference, page):
    (drawn,) = notebook.value_in(page, "const params =")["attention"]
    assert "".join(drawn["left_text"]) == SENTENCE
    np.testing.assert_allclose(drawn["attn"], torch.cat(reference.attentions), atol=1e-4)


def test_circuitsvis_draws_the_attention_of_transformers(notebook, reference):
    drawn = notebook.value_in("circuitsvis.html", "CircuitsVis.AttentionHeads,")
    assert "".join(drawn["tokens"]) == SENTENCE
    np.testing.assert_allclose(drawn["attention"], reference.attentions[4][0], atol=1e-4)


def test_numpy_reads_the_hidden_states_of_transformers(notebook, reference):
    got = notebook.variables["tensors"]["layers.5.resid_post"]
    np.testing.assert_allclose(got, reference.hidden_states[6], atol=1e-3, rtol=1e-4)


def test_head_stats_finds_the_published_heads(notebook):
    assert best_heads(notebook.variables["induction"], 5) == {"5.1", "5.5", "6.9", "7.2", "7.10"}
    assert best_heads(notebook.variables["previous_token"], 1) == {"4.11"}


def test_zeroing_the_induction_heads_raises_the_loss_on_the_repeat(notebook, gpt2):
    study = notebook.variables
    assert study["ablated"] > 10 * max(study["intact"], study["control"])
    with contextlib.ExitStack() as hooks:
        for layer, head in study["found"]:
            hooks.enter_context(editing(gpt2, layer, head, zero))
        want = gpt2(torch.tensor([study["tokens"]]), labels=torch.tensor([study["labels"]])).loss
    assert study["ablated"] == pytest.approx(want.item(), abs=1e-3)


def test_one_request_finds_the_published_circuit(notebook):
    written, restored = notebook.variables["written"], notebook.variables["restored"]
    assert best_heads(written, 3) == {"9.9", "9.6", "10.0"}
    assert best_heads(-written, 2) == {"10.7", "11.10"}
    assert best_heads(restored[:9], 4) == {"7.3", "7.9", "8.6", "8.10"}


@pytest.mark.parametrize("head", [(8, 10), (10, 7)], ids=str)
def test_patching_restores_as_much_as_with_pytorch_hooks(notebook, gpt2, head):
    prompt = notebook.variables["prompt"]
    with editing(gpt2, *head, patch_last_position):
        logits = gpt2(tokenize([prompt, *[prompt.replace("John gave", "Mary gave")] * 2])).logits
    mary, john = logits[:, -1, tokenize(" Mary John")[0]].T
    _, swapped, patched = (mary - john).tolist()
    assert notebook.variables["restored"][head] == pytest.approx(patched - swapped, abs=1e-3)


def test_steering_writes_what_transformers_does_with_a_hook(notebook, gpt2):
    study = notebook.recipe("steer")
    states = [gpt2(tokenize(m), output_hidden_states=True).hidden_states[6] for m in study["moods"]]
    shift = study["strength"] * (states[0][0, -1] - states[1][0, -1])
    prompt = tokenize(study["request"]["text"])
    with gpt2.transformer.h[6].register_forward_pre_hook(lambda _, x: (x[0] + shift, *x[1:])):
        ids = gpt2.generate(prompt, max_new_tokens=10, do_sample=False)[0, prompt.shape[1] :]
    text = AutoTokenizer.from_pretrained(download(MODEL)).decode(ids).strip()
    assert any(printed.endswith(f"\n{text}\n") for printed in notebook.printed)


def reference_for(study):
    """The model of a recipe's request, and that request with its texts as lists."""
    request = dict(study["request"])
    for name in request.keys() & {"text", "text_pair"}:
        request[name] = [request[name]] if isinstance(request[name], str) else request[name]
    return Reference(download(request.get("model", MODEL))), request


@pytest.mark.parametrize("marker", ["add_bos", "bert-base-uncased", "entities", "answers"])
def test_words_and_spans_are_those_of_transformers(notebook, assert_agrees, marker):
    study = notebook.recipe(marker)
    assert_agrees("Recipes", words.answer(*reference_for(study)), study["reply"])


def test_the_alignment_is_that_of_transformers(notebook):
    study = notebook.recipe("written")
    reference, request = reference_for(study)
    want = words.alignment(reference, request["text"][0], request["target_text"])
    weights = want["cross_attention"][3:].mean(dim=(0, 1, 2))
    np.testing.assert_allclose(study["links"], weights[:-1, 4:-1], atol=1e-4)


def test_a_neurons_peaks_are_those_of_transformers(notebook, assert_agrees):
    study = notebook.recipe("max_positions")
    assert_agrees("Recipes", neurons.answer(*reference_for(study)), study["reply"])


def test_a_clamp_writes_what_transformers_does_with_a_hook(notebook):
    reference, request = reference_for(notebook.recipe("clamp"))
    (result,) = reference.generate(request | {"beams": 1})["results"]
    assert f"{result['text'].strip()}\n" in notebook.printed


def test_the_lens_ranks_as_transformers_does(notebook):
    study = notebook.recipe("lens_ranks")
    assert tokenize(" Mary John").tolist() == [study["request"]["logit_ids"]]
    want = neurons.answer(*reference_for(study))
    assert study["reply"]["lens_ranks"][7:] == want["lens_ranks"][7:]


def test_the_weights_are_those_of_transformers(notebook, gpt2):
    study, attention = notebook.variables, gpt2.transformer.h[9].attn
    w_v = attention.c_attn.weight.unflatten(1, (3, 12, 64))[:, 2, 9]
    w_o = attention.c_proj.weight.unflatten(0, (12, 64))[9]
    np.testing.assert_allclose(study["ov"], w_v @ w_o, atol=1e-5)
    columns = gpt2.lm_head.weight[tokenize(" Mary John")[0]]
    np.testing.assert_array_equal(np.float32([study["mary"], study["john"]]), columns)


def test_call_continues_each_line_as_transformers_does(notebook, gpt2):
    prompts = (notebook.folder / "prompts.txt").read_text().splitlines()
    ids = [[gpt2(tokenize(prompt)).logits[0, -1].argmax()] for prompt in prompts]
    lines = AutoTokenizer.from_pretrained(download(MODEL)).batch_decode(ids)
    assert "\n".join([*lines, ""]) in notebook.printed
