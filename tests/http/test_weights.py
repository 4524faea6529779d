"""NumPy repeats each step of a pass from /v1/weights and /v1/models alone, in every family."""

import base64
import json
import math
import struct

import numpy as np
import pytest
from conftest import ROOT

FIXTURES = ROOT / "tests/fixtures"
FOLDERS = {file.parent.name: file.parent for file in FIXTURES.glob("models/*/config.json")}
FOLDERS |= {name: FIXTURES / "folders" / name for name in ("dora", "lora-bf16", "lora-tied")}
TOKENS = [5, 9, 7, 6, 8, 2]  # The last is BART's end token, which its classifier reads.
# What these kinds of rotary positions multiply by, even where they turn by no angle.
ROTARY_GAINS = {
    "qwen2-yarn": 1 + 0.1 * math.log(4),
    "phi3-longrope": math.sqrt(1 + math.log(64 / 8) / math.log(8)),
}
ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "tanh": np.tanh,
}


def flags(names):
    return ["--serve-weights", *(f"--model={name}={FOLDERS[name]}" for name in names)]


@pytest.fixture(scope="module")
def server(serve_for_module):
    names = "bart bert bert-bare bert-token gpt2 llama llama-bf16 modernbert olmo2 phi3 qwen2 qwen3"
    return serve_for_module(*flags([*names.split(), "t5", "transfo-xl"]))


@pytest.fixture(scope="module")
def server_of(serve_for_module):
    """By each model's name. They are too many for one server."""
    servers = {}
    for names in (sorted(FOLDERS)[::2], sorted(FOLDERS)[1::2]):
        servers |= dict.fromkeys([*names, "tiny", "dates"], serve_for_module(*flags(names)))
    return servers


def ask(server, path, **request):
    reply = server.post(path, request)
    assert reply.status == 200, reply.body
    return reply.json()


def unpack(tensor):
    if isinstance(tensor, list):
        return np.array(tensor)
    return np.frombuffer(base64.b64decode(tensor["data"]), "<f4").reshape(tensor["shape"])


def read(server, model, *names, **fields):
    reply = ask(server, "/v1/weights", model=model, names=names, encoding="base64", **fields)
    assert "warnings" not in reply
    weights = {name: unpack(tensor) for name, tensor in reply["weights"].items()}
    assert reply["shapes"] == {name: list(weight.shape) for name, weight in weights.items()}
    return weights


def assert_close(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= 1e-5 * (1 + np.abs(expected).max())


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


class Replay:
    """Computes each activation from the one before it, and notes which weights that took."""

    def __init__(self, server, name):
        about = self.about = server.get(f"/v1/models/{name}").json()
        self.mechanisms = about["mechanisms"]
        self.rotary_gain = ROTARY_GAINS.get(name, 1)
        self.weights = read(server, name, *about["weights"])
        self.unused = set(self.weights)
        request = {"model": name, "tokens": [TOKENS], "activations": list(about["activations"])}
        request["return"] = [
            name for name in ("output", "encoder_output", "logits") if name in about["results"]
        ]
        if "decoder_blocks" in about:
            request["target_tokens"] = [TOKENS]
        reply = ask(server, "/v1/forward", **request, encoding="base64")
        tensors = reply["activations"] | {name: reply[name] for name in request["return"]}
        self.seen = {name: unpack(tensor)[0] for name, tensor in tensors.items()}

    def take(self, name):
        """A bias that the model lacks is 0."""
        self.unused.discard(name)
        is_bias = name.rpartition(".")[2].startswith("b_")
        return self.weights.get(name, np.zeros(1)) if is_bias else self.weights[name]

    def linear(self, x, at, name):
        if f"{at}w_{name}" not in self.weights:
            return x
        return x @ self.take(f"{at}w_{name}") + self.take(f"{at}b_{name}")[..., None, :]

    def norm(self, x, at, name):
        """For a norm of all heads together, x is (H, T, d) and the weight (H, d)."""
        if f"{at}w_{name}" not in self.weights:
            return x
        weight, bias = self.take(f"{at}w_{name}"), self.take(f"{at}b_{name}")
        axes = (0, -1) if weight.ndim == 2 else -1
        if self.mechanisms["norm_kind"] == "layer":
            x = x - x.mean(axes, keepdims=True)
        x = x / np.sqrt(np.square(x).mean(axes, keepdims=True) + self.mechanisms["norm_eps"])
        return x * weight[..., None, :] + bias[..., None, :]

    def check(self, name, expected):
        assert_close(self.seen[name], expected)
        return self.seen[name].astype(np.float64)

    def positions(self, stack):
        if f"{stack}pos_embed" in self.weights:
            return self.check(f"{stack}pos_embed", self.take(f"{stack}pos_embed")[: len(TOKENS)])
        if f"{stack}pos_embed_rows" in self.weights:
            rows, columns = (self.take(f"{stack}pos_embed_{axis}") for axis in ("rows", "columns"))
            row, column = np.divmod(np.arange(len(TOKENS)), len(columns))
            return self.check(f"{stack}pos_embed", np.hstack([rows[row], columns[column]]))
        return self.seen.get(f"{stack}pos_embed", 0)

    def embeddings(self, stack):
        x = self.check(f"{stack}embed", self.take(f"{stack}embed")[TOKENS])
        projects_tokens = f"{stack}w_project_out" in self.weights
        x = self.linear(x, stack, "project_in") if projects_tokens else x
        x = x + self.positions(stack)
        if f"{stack}type_embed" in self.weights:
            x = x + self.take(f"{stack}type_embed")[0]
        x = self.norm(x, stack, "embed_norm")
        return x if projects_tokens else self.linear(x, stack, "project_in")

    def queries_and_keys(self, at, block, q, k):
        q, k = self.norm(q, at, "q_norm"), self.norm(k, at, "k_norm")
        if block["attention"] == "lsh":
            k = k / np.sqrt(np.square(k).mean(-1, keepdims=True) + 1e-6)
        for name, value in (("q", q), ("k", k)):
            # Position 0 is turned by no angle, and no turn changes a length.
            if block["rotary_base"]:
                value[..., : block["rotary_width"]] *= self.rotary_gain
                assert_close(self.seen[at + name][:, 0], value[:, 0])
                assert_close(*np.linalg.norm([self.seen[at + name], value], axis=-1))
            else:
                self.check(at + name, value)

    def relative_scores(self, at, block, stack):
        """Each token's score for itself, where the distance is 0."""
        q, k = self.seen[at + "q"], self.seen[at + "k"]
        if f"{at}w_distance" in self.weights:
            w_distance = self.take(f"{at}w_distance")
            sinusoid = np.repeat([[0, 1]], w_distance.shape[1] // 2, axis=1)
            scores = (q + self.take(f"{at}b_content")[:, None]) * k
            scores += (q + self.take(f"{at}b_distance")[:, None]) * (sinusoid @ w_distance)
            expected = block["scale"] * scores.sum(-1)
        elif f"{stack}relative_bias" in self.weights:
            bias = self.take(f"{stack}relative_bias")[0]
            expected = block["scale"] * (q * k).sum(-1) + bias[:, None]
        else:
            return
        assert_close(self.seen[at + "scores"][..., -len(TOKENS) :].diagonal(0, 1, 2), expected)

    def attention(self, at, block, x, source):
        self.queries_and_keys(at, block, self.linear(x, at, "q"), self.linear(source, at, "k"))
        self.check(at + "v", self.linear(source, at, "v"))
        w_v, w_o, pattern = self.take(at + "w_v"), self.take(at + "w_o"), self.seen[at + "pattern"]
        # A memory has values of its own, and LSH's `z` has a rounding that `pattern` lacks.
        if pattern.shape[-1] != len(source) or block["attention"] == "lsh":
            return (self.seen[at + "z"] @ w_o).sum(0) + self.take(at + "b_o")
        shared = np.arange(block["heads"]) * block["key_heads"] // block["heads"]
        b_v = np.broadcast_to(self.take(at + "b_v"), w_v[:, 0].shape)[shared, None]
        ov_circuits = w_v[shared].astype(np.float64) @ w_o  # (H, D, D)
        return (pattern @ source @ ov_circuits + b_v @ w_o).sum(0) + self.take(at + "b_o")

    def feed_forward(self, at, x):
        first = "gate" if self.mechanisms["gated"] else "in"
        hidden = self.check(at + "pre", self.linear(x, at, first))
        hidden = ACTIVATIONS[self.mechanisms["activation"]](hidden)
        if self.mechanisms["gated"]:
            hidden = hidden * self.linear(x, at, "in")
        return self.linear(self.check(at + "post", hidden), at, "out")

    def sublayer(self, at, block, read, stream):
        x = self.norm(read, at, "input_norm")
        if at.endswith("ffn."):
            y = self.feed_forward(at, x)
        else:
            source = self.seen["encoder_output"] if at.endswith("cross.") else x
            y = self.attention(at, block, x, source)
        y = self.check(at + "out", self.norm(y, at, "output_norm"))
        return self.norm(stream + y, at, "sum_norm")

    def stack(self, stack, blocks):
        x = other = self.check(f"{stack}layers.0.resid_pre", self.embeddings(stack))
        for index, block in enumerate(blocks):
            at = f"{stack}layers.{index}."
            if self.mechanisms["reversible"]:
                other = self.sublayer(at + "attn.", block, x, other)
                x = self.sublayer(at + "ffn.", block, other, x)
                continue
            middle = self.sublayer(at + "attn.", block, x, x)
            self.relative_scores(at + "attn.", block, stack)
            if stack:
                middle = self.sublayer(at + "cross.", block, middle, middle)
            x = self.sublayer(at + "ffn.", block, x if block["parallel"] else middle, middle)
            x = self.check(at + "resid_post", x)
        x = np.hstack([other, x]) if self.mechanisms["reversible"] else x
        return self.linear(self.norm(x, stack, "final_norm"), stack, "project_out")

    def adaptive_softmax(self, x, logits):
        first, *later = np.split(logits, self.mechanisms["clusters"][1:], axis=-1)
        gates = [self.linear(x, "", "clusters")] if later else []
        head, n = log_softmax(np.hstack([first, *gates])), first.shape[-1]
        tails = [head[:, [n + i]] + log_softmax(cluster) for i, cluster in enumerate(later)]
        return np.hstack([head[:, :n], *tails])

    def head(self, x):
        if self.mechanisms["head_activation"]:
            x = ACTIVATIONS[self.mechanisms["head_activation"]](self.linear(x, "", "head"))
        logits = self.norm(x, "", "head_norm") @ self.take("unembed") + self.take("b_unembed")
        if cap := self.mechanisms["logit_soft_cap"]:
            return cap * np.tanh(logits / cap)
        is_adaptive = self.mechanisms["clusters"] and self.about["head"] == "vocabulary"
        return self.adaptive_softmax(x, logits) if is_adaptive else logits


def what_classifiers_read(about, output):
    if about["family"] == "modernbert":  # This one's config asks for the mean.
        return output.mean(0, keepdims=True)
    return output[:1] if about["architecture"] == "encoder" else output[-1:]


@pytest.mark.parametrize("name", sorted([*FOLDERS, "tiny", "dates"]))
def test_numpy_repeats_the_pass_and_needs_every_weight(server_of, name):
    replay = Replay(server_of[name], name)
    about = replay.about
    output = replay.stack("", about["blocks"])
    if "decoder_blocks" in about:
        replay.check("encoder_output", output)
        output = replay.stack("decoder.", about["decoder_blocks"])
    output = replay.check("output", output)
    if about["head"] == "sequence":
        replay.check("logits", replay.head(what_classifiers_read(about, output))[0])
    elif about["head"]:
        replay.check("logits", replay.head(output))
    assert not replay.unused


def test_a_config_gives_what_it_was_given_and_what_its_seed_draws(server):
    w_in = np.arange(32 * 16).reshape(32, 16)
    given = {"encoder.layers.0.linear1.weight": w_in.tolist()}
    config = {"d_model": 16, "d_ff": 32}
    names = ["embed", "layers.0.ffn.w_in"]
    found = ask(server, "/v1/weights", config=config, weights=given, names=names)["weights"]
    assert np.array_equal(found["layers.0.ffn.w_in"], w_in.T)
    seen = ask(server, "/v1/forward", config=config, tokens=[[3]], activations=["embed"])
    assert seen["activations"]["embed"][0][0] == found["embed"][3]


def test_wildcards_reach_every_name_that_the_model_lists(server):
    weights = read(server, "bart", "*", "*.*", "*.*.*.*", "*.*.*.*.*", select={"layers": [0]})
    shapes = {name.replace(".0.", ".*."): list(weight.shape) for name, weight in weights.items()}
    assert shapes == server.get("/v1/models/bart").json()["weights"]


def test_a_query_head_chooses_the_key_head_that_it_reads(server):
    whole = read(server, "qwen2", "layers.1.attn.*")
    n_heads, n_key_heads = (len(whole[f"layers.1.attn.w_{name}"]) for name in "qk")
    assert n_heads > n_key_heads > 1
    heads = np.array([n_heads - 1, 0, 1])
    some = read(server, "qwen2", "layers.*.attn.*", select={"layers": [1], "heads": [-1, 0, 1]})
    assert some.keys() == whole.keys()
    for name, weight in whole.items():
        chosen = slice(None) if name.endswith("norm") else heads * len(weight) // n_heads
        assert np.array_equal(some[name], weight[chosen]), name


@pytest.mark.parametrize(
    ("model", "fields", "axes"),
    [
        ("t5", {"heads": [1, 0]}, {"relative_bias": 1, "decoder.layers.0.cross.w_o": 0}),
        ("olmo2", {"heads": [1, 0]}, {"layers.0.attn.w_q_norm": 0}),
        ("qwen3", {"heads": [1]}, {"layers.0.attn.w_q": 0, "layers.0.attn.w_q_norm": None}),
        ("phi3", {"features": [7, -1]}, {"layers.0.ffn.w_gate": 1, "layers.0.ffn.w_in": 1}),
        ("gpt2", {"features": [7]}, {"layers.0.ffn.w_out": 0, "layers.0.ffn.b_in": 0}),
        ("gpt2", {"features": [7]}, {"layers.0.ffn.w_out": 0, "unembed": None}),
        ("gpt2", {"features": [3, 2]}, {"embed": 1, "unembed": 0, "layers.0.attn.w_o": 2}),
        ("bert", {"ids": [9, 2, 9]}, {"embed": 0, "unembed": 1, "b_unembed": 0, "pos_embed": None}),
        ("bert-token", {"ids": [1]}, {"unembed": 1}),
        ("transfo-xl", {"ids": [20, 0, 9]}, {"embed": 0, "unembed": 1, "b_unembed": 0}),
    ],
)
def test_a_choice_cuts_its_own_axis(server, model, fields, axes):
    (indices,) = fields.values()
    whole = read(server, model, *axes)
    some = read(server, model, *axes, **(fields if "ids" in fields else {"select": fields}))
    for name, axis in axes.items():
        expected = whole[name] if axis is None else whole[name].take(indices, axis)
        assert np.array_equal(some[name], expected), name


def test_every_encoding_gives_the_same_values(server):
    request = {"model": "llama-bf16", "names": "layers.0.attn.w_o"}
    expected = read(server, "llama-bf16", request["names"])[request["names"]]
    as_json = ask(server, "/v1/weights", **request)["weights"][request["names"]]
    assert np.array_equal(np.float32(as_json), expected)
    file = server.post("/v1/weights", request | {"encoding": "safetensors"}).body
    (size,) = struct.unpack_from("<Q", file)
    assert json.loads(file[8 : 8 + size])[request["names"]]["shape"] == list(expected.shape)
    assert file[8 + size :] == expected.tobytes()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"names": "embed", "select": {"heads": [99]}}, "`select.heads` has no effect"),
        ({"names": "layers.0.ffn.w_in", "select": {"layers": [1]}}, "`select.layers` has no"),
        ({"names": "layers.0.attn.b_q", "select": {"features": [1]}}, "`select.features` has no"),
        ({"names": "pos_embed", "ids": [1]}, "`ids` has no effect"),
        (
            {"model": "modernbert", "names": "*.*.attn.w_input_norm", "select": {"layers": [0]}},
            "`names[0]` gives nothing",
        ),
    ],
)
def test_a_choice_that_applies_to_nothing_is_warned_of(server, fields, words):
    (warning,) = ask(server, "/v1/weights", **{"model": "gpt2"} | fields)["warnings"]
    assert words in warning


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({}, "names", "required"),
        ({"names": []}, "names", "at least one"),
        ({"names": ["embed", "blocks.1.attn.W_V"]}, "names[1]", "`layers.1.attn.w_v`"),
        ({"names": "lm_head.weight"}, "names[0]", "`unembed`"),
        ({"names": "model.layers.0.mlp.down_proj.weight"}, "names[0]", "`layers.*.ffn.w_out`"),
        ({"names": "layers.9.attn.w_q"}, "names[0]", "the layers are 0 to 1"),
        ({"names": "layers.-1.attn.w_q"}, "names[0]", "`select.layers`"),
        ({"names": "layers.*"}, "names[0]", "exactly one part"),
        ({"names": "embed\0"}, "names[0]", "does not have"),
        ({"names": "layers.0.attn.b_q"}, "names[0]", "only where the model has one"),
        ({"names": "pos_embed"}, "names[0]", "`mechanisms.positions`"),
        ({"model": "bert-bare", "names": "unembed"}, "names[0]", "It has no head"),
        ({"names": "*.*.*.*", "select": {"layers": [2]}}, "select.layers[0]", "layers is 2"),
        ({"names": "*.*.*.*", "select": {"heads": [0, 99]}}, "select.heads[1]", "of heads is"),
        ({"names": "*.*.*.*", "select": {"heads": [0, 0]}}, "select.heads", "twice"),
        ({"names": "*.*.*.*", "select": {"features": [999]}}, "select.features[0]", "neurons"),
        ({"names": "embed", "layers": [0]}, "layers", "goes in `select`"),
        ({"names": "embed", "select": {"ids": [1]}}, "select.ids", "beside `select`"),
        ({"model": "bert-token", "names": "*", "ids": [9]}, "ids[0]", "`unembed` has ids 0 to"),
        ({"names": "embed", "ids": [-1]}, "ids[0]", "-1"),
    ],
)
def test_a_mistake_is_named(server, fields, param, words):
    reply = server.post("/v1/weights", {"model": "llama"} | fields)
    assert (reply.status, reply.error["param"]) == (422, param)
    assert words in reply.error["message"]


def test_int8_gives_the_rounded_matrices_and_the_exact_tables(server, serve):
    rounded = serve(*flags(["gpt2"]), "--quantize=int8")
    assert ask(rounded, "/v1/weights", names="embed", ids=[0])["precision"] == "int8"
    assert np.array_equal(*(read(each, "gpt2", "embed")["embed"] for each in (server, rounded)))
    for name in ("unembed", "layers.0.ffn.w_out"):
        exact, found = (read(each, "gpt2", name)[name] for each in (server, rounded))
        step = np.maximum(np.abs(exact).max(axis=0) / 127, np.linalg.norm(exact, axis=0) / 255)
        assert 0 < (np.abs(found - exact) / step).max() < 0.51


def test_a_reply_past_the_limit_is_refused_by_its_shape(serve):
    small = serve("--serve-weights", "--max-values=50")
    error = small.post("/v1/weights", {"names": "embed"}).error
    assert error["code"] == "too_many_values" and "`embed`" in error["message"]
    assert small.post("/v1/weights", {"names": "embed", "ids": [1]}).status == 200


def test_a_server_without_the_flag_names_it(serve):
    plain = serve()
    for request in ({}, {"names": "embed"}, {"names": "embed", "config": {}}):
        reply = plain.post("/v1/weights", request)
        assert (reply.status, reply.error["code"]) == (403, "weights_not_served")
        assert "--serve-weights" in reply.error["message"]
    assert "weights" not in plain.get("/v1/models/tiny").json()
    plain.await_metric('attnd_requests_total{route="/v1/weights",status="403"}', 3)
