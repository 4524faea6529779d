"""Reading, summarising and editing a pass. Each summary is worked out again here, in NumPy, from
the full tensors, which tests/api compares with transformers."""

import base64
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

FAMILIES = [
    *("bert", "distilbert", "roberta", "xlm-roberta", "mpnet"),
    *("gpt2", "llama", "t5", "flan-t5", "bart", "marian"),
]
# Attention works on at most 96 queries at a time, so these rows take one, two and three tiles.
LONG = [np.random.default_rng(n).integers(3, 40, n).tolist() for n in (200, 7, 101)]
SHORT = [[5, 6, 7, 8, 9, 10], [11, 12, 13]]
TEXTS = ["the zebra sat on a mat, quietly. " * 5, "a dog ran off"]
TARGETS = ["it is big", "the quick cat ran on " * 10]


def decode(value):
    if not isinstance(value, dict):
        return value
    if "data" not in value:
        return {name: decode(item) for name, item in value.items()}
    return np.frombuffer(base64.b64decode(value["data"]), "<f4").reshape(value["shape"])


def assert_close(got, want):
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-6)


def assert_same_bits(got, want):
    assert got.shape == want.shape
    assert got.tobytes() == want.tobytes()


@pytest.fixture(scope="module")
def server(serve_for_module, models):
    flags = (("--model", f"{name}={models / name}") for name in FAMILIES)
    return serve_for_module("--threads", 3, *itertools.chain(*flags))


@pytest.fixture(scope="module")
def forward(server):
    def ask(*results, **request):
        reply = server.post("/v1/forward", {"return": results, "encoding": "base64", **request})
        assert reply.status == 200, reply.body
        return decode(reply.json())

    return ask


def config(architecture):
    sizes = {"vocab_size": 40, "d_model": 12, "heads": 3, "layers": 3}
    return {"architecture": architecture, **sizes}


def pick_positions(matrix, positions, longest):
    """The chosen rows of (..., T, width), with zeros for those that lie past T."""
    length = matrix.shape[-2]
    padded = pad(matrix, longest, matrix.shape[-1])
    return padded[..., [i + length if i < 0 else i for i in positions or range(longest)], :]


def pad(matrix, n_rows, n_cols):
    extra = [(0, n_rows - matrix.shape[-2]), (0, n_cols - matrix.shape[-1])]
    return np.pad(matrix, [(0, 0)] * (matrix.ndim - 2) + extra)


def pick_layers_and_heads(attention, select):
    every = slice(None)
    return attention[select.get("layers", every)][:, :, select.get("heads", every)]


# head_stats and rollout

MASK = [[0] * 99 + [1] * 101, [1, 1, 0, 1, 1, 0, 0], [1] * 60 + [0] * 41]
PASSES = {
    "ragged": {"config": config("encoder"), "tokens": LONG},
    "causal": {"config": config("decoder"), "tokens": LONG},
    "window": {"config": config("encoder"), "tokens": LONG, "masks": {"window": 5}},
    "padded": {"config": config("decoder"), "tokens": LONG, "attention_mask": MASK},
    "no repeats": {"model": "llama", "tokens": [[5], [5, 6, 7], [5, 5]]},
    "two stacks": {"model": "t5", "tokens": LONG},
    "edited": {
        "model": "gpt2",
        "tokens": [[5, 6, 5, 6, 5]],
        "edits": [{"at": "layers.0.attn.pattern", "op": "scale", "value": 0.5, "heads": [1]}],
    },
}


def head_stats_of(weights, tokens, is_real):
    """Each figure as (L,H), from one row's (L,H,T,T) weights; NaN where no query has such a key."""
    i, j = np.indices(weights.shape[-2:])
    is_copy = (j < i) & (tokens[i] == tokens[j]) & is_real[j]
    keys = {
        "first_token": j == is_real.argmax(),
        "previous_token": (j == i - 1) & is_real[j],
        "duplicate_token": is_copy,
        "induction": np.roll(is_copy, 1, axis=1),
    }
    terms = {name: (weights * chosen, chosen.any(1) & is_real) for name, chosen in keys.items()}
    terms["entropy"] = -weights * np.log(np.where(weights > 0, weights, 1)), is_real
    terms["distance"] = weights * abs(i - j), is_real
    with np.errstate(invalid="ignore"):
        return {name: x.sum(-1) @ counts / counts.sum() for name, (x, counts) in terms.items()}


@pytest.mark.parametrize("select", [{}, {"layers": [-1, 0], "heads": [1, 0, -1]}], ids=str)
@pytest.mark.parametrize("name", PASSES)
def test_head_stats(forward, name, select):
    request = PASSES[name]
    weights = pick_layers_and_heads(forward("attention", **request)["attention"], select)
    stats = forward("head_stats", **request, select=select, encoding="json")["head_stats"]
    for b, row in enumerate(request["tokens"]):
        is_real = np.array(MASK[b] if "attention_mask" in request else [1] * len(row), bool)
        want = head_stats_of(weights[:, b, :, : len(row), : len(row)], np.array(row), is_real)
        assert stats.keys() == want.keys()
        for figure in want:
            assert_close(np.array(stats[figure], float)[:, b], want[figure])


def test_a_head_with_a_negative_weight_has_no_entropy(forward):
    edit = {"at": "layers.0.attn.pattern", "op": "set", "value": -1, "heads": [0], "positions": [2]}
    reply = forward("head_stats", model="gpt2", tokens=SHORT[0], edits=[edit], encoding="json")
    edited, other = reply["head_stats"]["entropy"][0][0]
    assert edited is None
    assert other > 0


@pytest.mark.parametrize("name", PASSES)
def test_rollout(forward, name):
    request = PASSES[name]
    weights = forward("attention", **request)["attention"]
    got = forward("rollout", **request)["rollout"]
    for b, n in enumerate(map(len, request["tokens"])):
        want = np.eye(n)
        for layer in weights[:, b, :, :n, :n]:
            want = (layer.mean(0) + np.eye(n)) / 2 @ want
        assert_close(got[b], pad(want, *got.shape[1:]))


def test_rollout_keeps_the_chosen_positions(forward):
    whole = forward("rollout", **PASSES["ragged"])["rollout"]
    got = forward("rollout", **PASSES["ragged"], select={"positions": [-1, 150]})["rollout"]
    for b, row in enumerate(LONG):
        assert_same_bits(got[b], whole[b, [len(row) - 1, 150]])


# reduce


@pytest.fixture(scope="module")
def translation(server, forward):
    """A request with text on both sides, its full reply, and each side's word of each token."""
    request = {"model": "t5", "text": TEXTS, "target_text": TARGETS}
    source, target = (
        server.post("/v1/tokenize", {"model": "t5", "text": text}).json()["word_ids"]
        for text in (TEXTS, TARGETS)
    )
    target = [[None, *row[:-1]] for row in target]  # shifted right, behind the start token
    assert min(len(source[0]), len(target[1])) > 96
    full = forward("attention", "decoder_attention", "cross_attention", **request)
    return request, full, source, target


def membership(word_ids, merges):
    """(words, tokens) of 0 and 1. A token that is in no word stands alone."""
    before = [None, *word_ids[:-1]]
    starts = [not merges or a is None or a != b for a, b in zip(word_ids, before, strict=True)]
    return np.eye(sum(starts))[np.cumsum(starts) - 1].T


def reduced(attention, query_ids, key_ids, select, reduce):
    """All but top_k."""
    attention = pick_layers_and_heads(attention, select)
    if reduce["heads"]:
        attention = getattr(attention, reduce["heads"])(axis=2, keepdims=True)
    queries, keys = ([membership(x, reduce["words"]) for x in ids] for ids in (query_ids, key_ids))
    rows = []
    for b, (q, k) in enumerate(zip(queries, keys, strict=True)):
        merged = q / q.sum(1, keepdims=True) @ attention[:, b, :, : q.shape[1], : k.shape[1]] @ k.T
        merged = pad(merged, len(q), max(map(len, keys)))
        rows.append(pick_positions(merged, select.get("positions"), max(map(len, queries))))
    return np.stack(rows, axis=1)


@pytest.mark.parametrize("heads", [None, "mean", "max"])
@pytest.mark.parametrize("words", [False, True])
@pytest.mark.parametrize("top_k", [None, 3, 1000])
@pytest.mark.parametrize("selects", [False, True])
def test_reduce(forward, translation, heads, words, top_k, selects):
    request, full, source, target = translation
    reduce = {"heads": heads, "words": words, "top_k": top_k}
    first = {"layers": [1], "heads": [2, 0], "positions": [-2, 0, 20]} if selects else {}
    second = {"layers": [-1, 0], "heads": [1, -1], "positions": [30, -1]} if selects else {}
    sides = {
        "attention": (source, source, first),
        "decoder_attention": (target, target, second),
        "cross_attention": (target, source, second),
    }
    reply = forward(*sides, **request, reduce=reduce, select=first, target_select=second)
    for name, side in sides.items():
        want = reduced(full[name], *side, reduce)
        if not top_k:
            assert_close(reply[name], want)
            continue
        assert_close(reply[name], -np.sort(-want)[..., :top_k])
        is_weighed = reply[name] > 0  # past a row's end, weights and keys are both 0
        at_keys = np.take_along_axis(want, np.array(reply[f"{name}_keys"]), -1)
        assert_close(reply[name][is_weighed], at_keys[is_weighed])


@pytest.mark.parametrize("heads", [None, "mean"])
def test_rows_sum_to_one_after_words_are_merged(forward, heads):
    texts = {"text": ["the zebra sat", "it"], "text_pair": ["zebras", "is"]}
    reply = forward("attention", model="bert", **texts, reduce={"words": True, "heads": heads})
    assert reply["words"] == [
        ["[CLS]", "the", "zebra", "sat", "[SEP]", "zebras", "[SEP]"],
        ["[CLS]", "it", "[SEP]", "is", "[SEP]"],
    ]
    sums = reply["attention"].sum(-1)
    assert_close(sums, np.broadcast_to([[[1] * 7], [[1] * 5 + [0] * 2]], sums.shape))


# logit_ids and logit_lens


@pytest.mark.parametrize("model", ["bert", "gpt2", "t5", "bart"])
def test_logit_ids_keeps_those_columns(forward, model):
    request = {"model": model, "tokens": SHORT}
    whole = forward("logits", **request)["logits"]
    assert_close(forward("logits", **request, logit_ids=[9, 0, 9])["logits"], whole[..., [9, 0, 9]])


@pytest.mark.parametrize("model", ["bert", "gpt2", "llama"])
def test_the_lens_reads_a_layer_as_if_it_were_the_last(forward, model):
    request = {"model": model, "tokens": SHORT[0], "select": {"positions": [-1]}}
    reply = forward("logit_lens", **request, top_k=4, activations=["layers.*.resid_post"])
    for lens, stream in zip(reply["logit_lens"], reply["activations"].values(), strict=True):
        edit = {"at": "layers.1.resid_post", "op": "set", "value": stream[0, 0].tolist()}
        odds = np.exp(forward("logits", **request, edits=[edit])["logits"][0, 0])
        best = np.argsort(-odds)[:4]
        assert [item["id"] for item in lens[0][0]] == best.tolist()
        assert_close([item["prob"] for item in lens[0][0]], odds[best] / odds.sum())


# activations

EVERY_NAME = ["*", "*.*.*", "*.*.*.*"]
EVERY_DECODER_NAME = ["decoder.*", "decoder.*.*.*.*"]
ONLY_BY_NAME = ("norm", "raw", "resid_cross")


def every_activation(server, model):
    """A request for them all, and each one's axes by its name with `*` for the layer."""
    about = server.get(f"/v1/models/{model}").json()
    norms = [name for name in about["activations"] if name.endswith(ONLY_BY_NAME)]
    request = {"model": model, "tokens": SHORT, "activations": EVERY_NAME + norms}
    if about["architecture"] == "encoder-decoder":
        request["activations"] += EVERY_DECODER_NAME
        request["target_tokens"] = [[3, 4], [5, 6, 7, 8]]
    return request, about["activations"]


@pytest.mark.parametrize("model", FAMILIES)
def test_reading_changes_no_bit_of_the_output(server, forward, model):
    request, listed = every_activation(server, model)
    plain = forward("output", **{**request, "activations": None})
    watched = forward("output", "attention", "head_stats", "rollout", "hidden_states", **request)
    assert_same_bits(watched["output"], plain["output"])
    names = {name.replace("*", layer) for name in listed for layer in "01"}
    assert watched["activations"].keys() == names


@pytest.mark.parametrize("model", ["llama", "t5"])
def test_select_cuts_every_activation(server, forward, model):
    request, listed = every_activation(server, model)
    whole = forward(**request)["activations"]
    selects = {"select": {"layers": [1], "heads": [-1, 0], "positions": [-1, 4]}}
    if "target_tokens" in request:
        selects["target_select"] = {"layers": [0], "heads": [1], "positions": [3, -2, 0]}
    cut = forward(**request, **selects)["activations"]
    for pattern, axes in listed.items():
        in_decoder = pattern.startswith("decoder.")
        select = selects["target_select" if in_decoder else "select"]
        prefix = "target_" if in_decoder and "source_position" not in axes else ""
        rows, positions = request[f"{prefix}tokens"], selects[f"{prefix}select"]["positions"]
        name = pattern.replace("*", str(select["layers"][0]))
        want = whole[name][:, select["heads"]] if axes[1].endswith("head") else whole[name]
        for got, each, row in zip(cut.pop(name), want, rows, strict=True):
            assert_same_bits(got, pick_positions(each[..., : len(row), :], positions, 6))
    assert not cut


def test_choosing_a_query_head_chooses_the_key_head_that_it_reads(forward):
    request = {"model": "llama", "tokens": SHORT[0], "activations": ["layers.1.attn.*"]}
    values = forward(**request, select={"heads": [1, 2]})["activations"]
    pattern, v, z = (values[f"layers.1.attn.{name}"] for name in ("pattern", "v", "z"))
    assert_close(z, pattern @ v)


# edits

OPS = {
    "zero": ({}, lambda x: 0 * x),
    "scale": ({"value": -2}, lambda x: -2 * x),
    "add": ({"value": 0.5}, lambda x: x + 0.5),
    "set": ({"value": 3}, lambda x: 0 * x + 3),
    "copy": ({"from_row": 0}, lambda x: x[[0, 0]]),
}


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("point", ["attn.k", "attn.z", "cross.v", "cross.pattern"])
def test_an_edit_changes_only_the_cells_that_it_names(forward, op, point):
    name, (operands, change) = f"decoder.layers.1.{point}", OPS[op]
    rows = [[3, 4, 5, 6], [7, 8, 9, 10]]
    request = {"model": "t5", "tokens": rows, "target_tokens": rows, "activations": [name]}
    where = {"rows": [-1], "heads": [0, 2], "positions": [1, -1, 3]}
    edit = {"at": name, "op": op, **operands, **where}
    want = forward(**request)["activations"][name].copy()
    cells = np.ix_([1], [0, 2], [1, 3])
    want[cells] = change(want)[cells]
    np.testing.assert_array_equal(forward(**request, edits=[edit])["activations"][name], want)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("point", ["scores", "pattern"])
def test_an_edit_leaves_blocked_cells_blocked(forward, op, point):
    n = 100
    i, j = np.indices((n, n))
    holes, padding = (j % 7 == 3) & (i != j), np.array([[False] * n, [False] * 90 + [True] * 10])
    masks = {"window": 30, "blocked": holes.tolist(), "padding": padding.tolist()}
    values = forward(
        config=config("decoder"),
        tokens=[LONG[0][:n], LONG[0][n:]],
        masks=masks,
        edits=[{"at": f"layers.*.attn.{point}", "op": op, **OPS[op][0]}],
        activations=["layers.1.attn.*"],
    )["activations"]
    scores, pattern, v, z = (values[f"layers.1.attn.{x}"] for x in ("scores", "pattern", "v", "z"))
    blocked = (j > i) | (i - j >= 30) | holes | padding[:, None, None]
    blocked = np.broadcast_to(blocked, scores.shape)
    np.testing.assert_array_equal(np.isneginf(scores), blocked)
    assert not pattern[blocked].any()
    np.testing.assert_allclose(z, pattern @ v, atol=1e-4, rtol=1e-4)


def test_edits_at_one_point_apply_in_the_order_given(forward):
    ramp = np.arange(8.0)
    edits = [("set", ramp.tolist()), ("add", 1), ("scale", ramp.tolist())]
    edits = [{"at": "embed", "op": op, "value": value} for op, value in edits]
    reply = forward(model="tiny", tokens=[1], edits=edits, activations=["embed"])
    assert_close(reply["activations"]["embed"][0, 0], (ramp + 1) * ramp)


def test_one_requests_edits_never_reach_another(forward):
    points = ["embed", "pos_embed", "layers.0.attn.scores", "layers.*.attn.v", "layers.1.ffn.post"]
    edits = [[], *([{"at": point, "op": "scale", "value": 2}] for point in points)]

    def output_with(edits):
        return forward("output", model="gpt2", tokens=[LONG[0][:60]] * 4, edits=edits)["output"]

    alone = [output_with(each).tobytes() for each in edits]
    assert len(set(alone)) == len(edits)
    with ThreadPoolExecutor(6) as clients:
        assert [x.tobytes() for x in clients.map(output_with, edits * 8)] == alone * 8


# mistakes


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("layers.1.attn.patern", "`layers.1.attn.pattern`"),
        ("layers.*.attn.scroes", "`layers.*.attn.scores`"),
        ("layers.2.attn.z", "0 to 1"),
        ("decoder.layers.1.cross.z", "`layers.1.attn.z`"),
        ("blocks.1.attn.hook_z", "`layers.1.attn.z`"),
        ("blocks.1.attn.hook_attn_scores", "`layers.1.attn.scores`"),
        ("blocks.*.hook_mlp_out", "`layers.*.ffn.out`"),
        ("resid_post", "`layers.0.resid_post`"),
        ("layers.*", "`*` stands for exactly one part"),
    ],
)
def test_an_unknown_name_gets_the_nearest(server, name, advice):
    for param, fields in [
        ("activations[0]", {"activations": [name]}),
        ("edits[0].at", {"edits": [{"at": name, "op": "zero"}]}),
    ]:
        reply = server.post("/v1/forward", {"model": "gpt2", "tokens": [1], **fields})
        assert (reply.status, reply.error["param"]) == (422, param)
        assert advice in reply.error["message"]


def edit(**fields):
    return {"edits": [{"at": "layers.0.attn.z", "op": "zero", **fields}]}


BY_WORDS = {
    "model": "gpt2",
    "tokens": None,
    "text": ["a b c d", "a zebra"],
    "reduce": {"words": True},
}
MISTAKES = [
    ({"select": {"layers": [0, 2]}}, "select.layers[1]", "0 to 1"),
    ({"select": {"heads": [-5]}}, "select.heads[0]", "-4 to -1"),
    ({"select": {"positions": [6]}}, "select.positions[0]", "0 to 5"),
    ({"select": {"positions": [-4]}}, "select.positions[0]", "row 1 has only 3"),
    ({**BY_WORDS, "select": {"positions": [-4]}}, "select.positions[0]", "row 1 has only 2 words"),
    ({"reduce": {"words": True}}, "reduce.words", "needs `text`"),
    ({"return": ["logits"], "logit_ids": [314]}, "logit_ids[0]", "0 to 313"),
    (edit(rows=[2]), "edits[0].rows[0]", "0 to 1"),
    (edit(heads=[]), "edits[0].heads", "at least one"),
    (edit(at="layers.0.attn.k", heads=[2]), "edits[0].heads[0]", "0 to 1"),
    (edit(at="layers.0.attn.out", heads=[0]), "edits[0].heads", "`attn.z`"),
    (edit(op="add", value=[1, 2]), "edits[0].value", "vector of 6"),
    (edit(op="copy", from_row=2), "edits[0].from_row", "0 to 1"),
    (edit(rows=[1], positions=[3]), "edits[0].positions[0]", "row 1 has only 3"),
    (edit(op="copy", from_row=1, positions=[3]), "edits[0].positions[0]", "row 1 has only 3"),
    (edit(op="copy", from_row=1, rows=[0], positions=[-4]), "edits[0].positions[0]", "only 3"),
]


@pytest.mark.parametrize(("fields", "param", "advice"), MISTAKES)
def test_a_mistake_gets_the_range_or_the_cure(server, fields, param, advice):
    reply = server.post("/v1/forward", {"model": "llama", "tokens": SHORT, **fields})
    assert reply.status == 422
    assert reply.error["param"] == param
    assert advice in reply.error["message"]
