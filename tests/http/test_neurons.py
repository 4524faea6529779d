"""Chosen features and positions, and reductions over positions, layers and rows. Each is worked
out again here, in NumPy, from the full tensors, which tests/api compares with transformers."""

import itertools
import json

import numpy as np
import pytest

MODELS = ["bert", "gpt2", "llama", "t5", "reformer", "reformer-lsh", "transfo-xl-pre"]
ROWS = [[5, 6, 4, 8, 9, 4], [11, 4, 13], [7, 8, 9, 10]]
# Attention works on at most 96 queries at a time.
LONG = [np.random.default_rng(n).integers(3, 40, n).tolist() for n in (120, 7, 101)]
CONFIG = {"architecture": "decoder", "vocab_size": 40, "d_model": 12, "heads": 3, "layers": 3}
RECTANGLE = {"tokens": [[5, 6, 7, 8, 9, 10], [3, 3, 7, 8, 9, 10], [5, 6, 7, 8, 3, 3]]}
PADDED = RECTANGLE | {"attention_mask": [[1] * 6, [0, 0, 1, 1, 1, 1], [1, 1, 1, 1, 0, 0]]}
PASSES = {
    "ragged": {"model": "bert", "tokens": ROWS},
    "padded": {"model": "gpt2", **PADDED},
    "grouped keys": {"model": "llama", "tokens": ROWS},
    "tiles": {"config": CONFIG, "tokens": LONG},
    "reversible": {"model": "reformer", "tokens": ROWS},
    "segments": {"model": "transfo-xl-pre", "tokens": ROWS, "segment_length": 2},
    "edited": {
        "model": "gpt2",
        "tokens": ROWS,
        "edits": [{"at": "layers.*.ffn.post", "op": "add", "value": -9}],
    },
}
POINTS = ["layers.*.ffn.post", "layers.1.attn.v", "layers.0.attn.z", "embed"]
FEATURES = [2, -1, 0]
BY_ROW = [[3, -1, 2], [-1], [2, 0]]


@pytest.fixture(scope="module")
def server(serve_for_module, models):
    flags = (("--model", f"{name}={models / name}") for name in MODELS)
    return serve_for_module("--threads", 3, *itertools.chain(*flags))


@pytest.fixture(scope="module")
def ask(server):
    def post(*results, route="forward", **request):
        reply = server.post(f"/v1/{route}", {"return": results, **request})
        assert reply.status == 200, reply.body
        return reply.json()

    return post


def assert_close(got, want):
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(np.array(got, float), want, rtol=2e-5, atol=2e-6)


def is_real(request):
    return request.get("attention_mask") or [[1] * len(row) for row in request["tokens"]]


def resolve(positions, request):
    """Each row's positions. Negative ones count from its last real token."""
    ends = [np.flatnonzero(row)[-1] + 1 for row in is_real(request)]
    rows = zip(positions, ends, strict=True)
    return [[int(at + end) if at < 0 else at for at in own] for own, end in rows]


def by_row(tensor, batch_axis):
    return np.moveaxis(np.array(tensor, float), batch_axis, 0)


def at_positions(tensor, positions, batch_axis=0):
    """Each row's own positions along the last axis but one, with zeros past a list's end."""
    rows = by_row(tensor, batch_axis)
    picked = np.zeros((*rows.shape[:-2], max(map(len, positions)), rows.shape[-1]))
    for target, row, own in zip(picked, rows, positions, strict=True):
        target[..., : len(own), :] = row[..., own, :]
    return np.moveaxis(picked, 0, batch_axis)


def states_of(reply):
    """What has an axis of features and can be reduced, by name, with its batch's axis."""
    found = {name: (tensor, 0) for name, tensor in reply["activations"].items()}
    return found | {"hidden_states": (reply["hidden_states"], 1)}


# select


@pytest.mark.parametrize("name", PASSES)
def test_features_and_positions_for_each_row(ask, name):
    request = PASSES[name] | {"activations": POINTS}
    results = "hidden_states", "output", "attention", "logits"
    whole, positions = ask(*results, **request), resolve(BY_ROW, request)
    reply = ask(*results, **request, select={"features": FEATURES, "positions": BY_ROW})
    assert reply["positions"] == positions
    for point, (tensor, axis) in states_of(whole).items():
        assert_close(
            states_of(reply)[point][0], at_positions(tensor, positions, axis)[..., FEATURES]
        )
    assert_close(reply["output"], at_positions(whole["output"], positions)[..., FEATURES])
    assert_close(reply["logits"], at_positions(whole["logits"], positions))
    assert_close(reply["attention"], at_positions(whole["attention"], positions, 1))


def test_lists_of_objects_are_null_past_a_rows_positions(ask):
    request, results = {"model": "gpt2", "tokens": ROWS, "top_k": 1}, ("predictions", "logprobs")
    whole, reply = ask(*results, **request), ask(*results, **request, select={"positions": BY_ROW})
    for b, own in enumerate(resolve(BY_ROW, request)):
        for name, blank in ("predictions", [None]), ("logprobs", None):
            assert reply[name][b] == [whole[name][b][at] for at in own] + [blank] * (3 - len(own))


def test_mask_selects_each_rows_mask_tokens(ask):
    request = {"model": "bert", "text": ["[MASK] cat sat on [MASK]", "a [MASK]"]}
    reply = ask("logits", **request, select={"positions": "mask"})
    assert reply["positions"] == [[1, 5], [2]]
    assert_close(reply["logits"], at_positions(ask("logits", **request)["logits"], [[1, 5], [2]]))


def test_each_stack_has_its_own_selection(ask):
    request = {"model": "t5", "tokens": ROWS, "target_tokens": ROWS[::-1]}
    request["activations"] = ["decoder.layers.1.cross.k", "decoder.layers.1.cross.q"]
    results = "encoder_output", "output", "decoder_hidden_states", "cross_attention"
    source, target = [[0], [2, 1], [3]], [[1, 3], [0], [5, 4, 2]]
    whole = ask(*results, **request)
    reply = ask(
        *results,
        **request,
        select={"positions": source, "features": [1]},
        target_select={"positions": target, "features": FEATURES},
    )
    assert (reply["positions"], reply["target_positions"]) == (source, target)
    q, k = whole["activations"].values()
    want = {
        "encoder_output": at_positions(whole["encoder_output"], source)[..., [1]],
        "output": at_positions(whole["output"], target)[..., FEATURES],
        "decoder_hidden_states": at_positions(whole["decoder_hidden_states"], target, 1)[
            ..., FEATURES
        ],
        "cross_attention": at_positions(whole["cross_attention"], target, 1),
        "decoder.layers.1.cross.k": at_positions(k, source)[..., FEATURES],
        "decoder.layers.1.cross.q": at_positions(q, target)[..., FEATURES],
    }
    for name, tensor in want.items():
        assert_close((reply | reply["activations"])[name], tensor)


@pytest.mark.parametrize("name", ["padded", "grouped keys"])
def test_gradients_and_contributions_of_chosen_neurons(ask, name):
    request = PASSES[name] | {"gradients": POINTS}
    whole = ask("neuron_contributions", **request)
    reply = ask(
        "neuron_contributions", **request, select={"features": FEATURES, "positions": BY_ROW}
    )
    shares = np.array(whole["neuron_contributions"])
    assert_close(reply["neuron_contributions"], shares[..., FEATURES])
    for point, tensor in whole["gradients"].items():
        want = at_positions(tensor, resolve(BY_ROW, request))[..., FEATURES]
        assert_close(reply["gradients"][point], want)


@pytest.mark.parametrize("name", ["ragged", "padded"])
def test_the_lens_ranks_chosen_ids_among_all(ask, name):
    request, ids = PASSES[name], [9, 0, 9, 30]
    logits = np.array(ask("logits", **request)["logits"])
    select = {"layers": [-1], "positions": BY_ROW}
    reply = ask("logit_lens", **request, logit_ids=ids, select=select)
    ranks = (logits[..., None] > logits[..., None, ids]).sum(axis=-2)
    positions = resolve(BY_ROW, request)
    assert_close(reply["lens_logits"][0], at_positions(logits[..., ids], positions))
    for b, own in enumerate(positions):
        assert reply["lens_ranks"][0][b] == ranks[b, own].tolist() + [[-1] * 4] * (3 - len(own))


# reduce.positions


@pytest.mark.parametrize("positions", [None, BY_ROW], ids=["all", "by row"])
@pytest.mark.parametrize("how", ["mean", "max"])
@pytest.mark.parametrize("name", PASSES)
def test_positions_are_reduced_over_real_tokens(ask, name, how, positions):
    request = PASSES[name] | {"activations": POINTS}
    whole = ask("hidden_states", **request)
    select = {"features": FEATURES, "positions": positions}
    reply = ask("hidden_states", **request, select=select, reduce={"positions": how})
    real = is_real(request)
    chosen = resolve(positions, request) if positions else [range(len(row)) for row in real]
    assert ("max_positions" in reply) == (how == "max")
    for point, (tensor, axis) in states_of(whole).items():
        for b, row in enumerate(by_row(tensor, axis)):
            own = np.array([at for at in chosen[b] if real[b][at]])
            values = row[..., own, :][..., FEATURES]
            got = by_row(states_of(reply)[point][0], axis)[b]
            assert_close(got, getattr(values, how)(axis=-2, keepdims=True))
            if how == "max":
                at = by_row(reply["max_positions"][point], axis)[b].astype(int)
                assert np.isin(at, own).all()
                assert_close(np.take_along_axis(row[..., FEATURES], at, axis=-2), got)


def test_the_first_of_equal_maxima_is_named(ask):
    edit = {"at": "embed", "op": "set", "value": -1}
    request = {"model": "gpt2", **PADDED, "edits": [edit], "activations": ["embed"]}
    reply = ask(**request, select={"features": [0]}, reduce={"positions": "max"})
    assert reply["activations"]["embed"] == [[[-1]]] * 3
    assert reply["max_positions"]["embed"] == [[[0]], [[2]], [[0]]]


def test_every_encoding_holds_the_same_reduction(server, ask):
    request = {"model": "gpt2", "tokens": ROWS, "activations": ["embed"], "return": []}
    request |= {"select": {"features": FEATURES}, "reduce": {"positions": "max"}}
    plain = ask(**request)
    assert ask(**request, encoding="base64")["max_positions"] == plain["max_positions"]
    body = server.post("/v1/forward", request | {"encoding": "safetensors"}).body
    start = 8 + int.from_bytes(body[:8], "little")
    header = json.loads(body[8:start])
    for name, want in [
        ("embed", plain["activations"]["embed"]),
        ("max_positions.embed", plain["max_positions"]["embed"]),
    ]:
        kind = {"F32": "<f4", "I32": "<i4", "I64": "<i8"}[header[name]["dtype"]]
        values = np.frombuffer(body[start:][slice(*header[name]["data_offsets"])], kind)
        assert_close(values.reshape(header[name]["shape"]), want)


# reduce.layers


@pytest.mark.parametrize(("layers", "heads"), [("max", None), ("max", "mean"), ("mean", "max")])
@pytest.mark.parametrize("name", PASSES)
def test_layers_merge_after_heads_and_before_top_k(ask, name, layers, heads):
    request = PASSES[name] | {"select": {"layers": [-1, 0], "positions": [-1, 2]}}
    want = np.array(ask("attention", **request)["attention"])
    want = getattr(want, heads)(axis=2, keepdims=True) if heads else want
    want = getattr(want, layers)(axis=0, keepdims=True)
    reduce = {"layers": layers, "heads": heads}
    assert_close(ask("attention", **request, reduce=reduce)["attention"], want)
    best = ask("attention", **request, reduce=reduce | {"top_k": 2})
    assert_close(best["attention"], -np.sort(-want)[..., :2])
    at_keys = np.take_along_axis(want, np.array(best["attention_keys"]), axis=-1)
    assert_close(np.where(np.array(best["attention"]) > 0, at_keys, 0), best["attention"])


def test_layers_merge_before_words(ask):
    request = {"model": "bert", "text": "a cats"}  # [CLS] a cat ##s [SEP]
    members = np.eye(4)[[0, 1, 2, 2, 3]]
    merged = np.max(ask("attention", **request)["attention"], axis=0, keepdims=True)
    reply = ask("attention", **request, reduce={"layers": "max", "words": True})
    assert_close(reply["attention"], (members / members.sum(axis=0)).T @ merged @ members)


@pytest.mark.parametrize("how", ["mean", "max"])
@pytest.mark.parametrize(
    ("model", "name", "beams"),
    [("gpt2", "attention", 1), ("t5", "cross_attention", 2), ("reformer-lsh", "attention", 1)],
)
def test_layers_merge_in_generation(ask, model, name, beams, how):
    request = {"route": "generate", "model": model, "tokens": ROWS, "max_new_tokens": 3}
    whole = ask(name, **request, beams=beams)["results"]
    reply = ask(name, **request, beams=beams, reduce={"layers": how, "heads": "max"})["results"]
    for got, full in zip(reply, whole, strict=True):
        heads = np.max(full[name], axis=1, keepdims=True)
        assert_close(got[name], getattr(heads, how)(axis=0, keepdims=True))


# reduce.rows


@pytest.mark.parametrize("name", ["grouped keys", "tiles", "reversible", "segments"])
def test_a_written_row_belongs_to_the_next_token(ask, name):
    request = PASSES[name]
    want = np.array(ask("attention", **request)["attention"])
    reply = ask("attention", **request, reduce={"rows": "written"})
    for b, row in enumerate(request["tokens"]):
        want[:, b, :, len(row) - 1] = 0
        assert reply["written_tokens"][b][: len(row) - 1] == row[1:]
    assert_close(reply["attention"], want[..., :-1, :])


def test_written_rows_are_those_of_generation(ask):
    request, names = {"model": "t5", "tokens": ROWS[0]}, ("cross_attention",)
    (made,) = ask(*names, **request, route="generate", max_new_tokens=4)["results"]
    for target in {"labels": made["tokens"]}, {"target_tokens": [0, *made["tokens"]]}:
        reply = ask(*names, **request, **target, reduce={"rows": "written"})
        assert reply["written_tokens"] == [made["tokens"]]
        assert reply["written_pieces"] == [made["pieces"]]
        assert_close(np.array(reply["cross_attention"])[:, 0], made["cross_attention"])


@pytest.mark.parametrize("merge", [{"words": True}, {"groups": "words"}], ids=str)
def test_a_language_models_written_words(ask, merge):
    request = {"model": "gpt2", "text": "a cats sat"}  # a, " cat", s, " sat"
    weights = np.array(ask("attention", **request)["attention"])
    keys = np.eye(3)[[0, 1, 1, 2]]
    queries = np.array([[0, 0, 0, 0], [0.5, 0.5, 0, 0], [0, 0, 1, 0]])
    reply = ask("attention", **request, reduce=merge | {"rows": "written"})
    assert_close(reply["attention"], queries @ weights @ keys)


def test_a_decoders_written_words_read_the_words_before(ask):
    request = {"model": "t5", "text": "a dog", "target_text": "cats sat"}  # " cat", s, " sat", </s>
    weights = np.array(ask("decoder_attention", **request)["decoder_attention"])
    written, read = np.eye(3)[[0, 0, 1, 2]], np.eye(3)[[0, 1, 1, 2]]
    reply = ask("decoder_attention", **request, reduce={"words": True, "rows": "written"})
    assert reply["target_words"] == [["cats", "sat", "</s>"]]
    assert reply["read_words"] == [["<pad>", "cats", "sat"]]
    assert_close(reply["decoder_attention"], (written / written.sum(axis=0)).T @ weights @ read)


# features in edits


@pytest.mark.parametrize("model", ["llama", "t5", "reformer", "transfo-xl-pre"])
def test_a_clamp_is_a_scale_and_a_sum_in_generation_too(ask, model):
    at = f"{'decoder.' * (model == 't5')}layers.0.ffn.post"
    request = {"model": model, "tokens": ROWS}
    width = np.shape(ask(**request, activations=[at])["activations"][at])[-1]
    kept, added = np.ones(width), np.zeros(width)
    kept[FEATURES], added[FEATURES] = 0, [4, -3, 2]
    clamp = [{"at": at, "op": "set", "features": FEATURES, "value": [4, -3, 2]}]
    by_vectors = [
        {"at": at, "op": "scale", "value": kept.tolist()},
        {"at": at, "op": "add", "value": added.tolist()},
    ]
    request |= {"route": "generate", "max_new_tokens": 4}
    got, want, plain = (
        ask("logprobs", **request, edits=edits)["results"] for edits in (clamp, by_vectors, [])
    )
    assert got == want != plain


def test_chosen_features_can_be_sent_back(ask):
    at, cells = "layers.1.attn.v", {"features": FEATURES, "positions": [3, 1]}
    request = {"model": "llama", "activations": [at]}
    taken = ask(**request, tokens=ROWS[0], select=cells)["activations"][at]
    want = np.array(ask(**request, tokens=ROWS[2])["activations"][at])
    want[np.ix_([0], [0, 1], [3, 1], FEATURES)] = taken
    edit = {"at": at, "op": "set", "value": taken, **cells}
    assert_close(ask(**request, tokens=ROWS[2], edits=[edit])["activations"][at], want)
