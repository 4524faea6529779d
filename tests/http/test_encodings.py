"""The three encodings, read by other people's decoders, on replies small and streamed."""

import base64
import json
import struct

import numpy as np
import pytest

DTYPES = {"f32": "<f4", "f16": "<f2", "F32": "<f4", "F16": "<f2", "I32": "<i4", "BOOL": "?"}
LENGTHS = [3, 131]  # written at once, and in many parts


def request(length, **more):
    tokens = [[i % 10 for i in range(length)], [1, 2]]
    return {"tokens": tokens, "masks": {"causal": True}, **more}


def unpack(tensor):
    data = base64.b64decode(tensor["data"], validate=True)
    return np.frombuffer(data, DTYPES[tensor["dtype"]]).reshape(tensor["shape"])


def read_safetensors(body):
    (size,) = struct.unpack_from("<Q", body)
    header, data = json.loads(body[8 : 8 + size]), body[8 + size :]
    fields = json.loads(header.pop("__metadata__")["json"])
    assert size % 8 == 0
    assert max(entry["data_offsets"][1] for entry in header.values()) == len(data)
    return fields, {
        name: np.frombuffer(data[slice(*e["data_offsets"])], DTYPES[e["dtype"]]).reshape(e["shape"])
        for name, e in header.items()
    }


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_binary_encodings_hold_the_numbers_of_json(server, length, dtype):
    plain = server.post("/v1/forward", request(length)).json()
    packed = server.post("/v1/forward", request(length, encoding="base64", dtype=dtype)).json()
    reply = server.post("/v1/forward", request(length, encoding="safetensors", dtype=dtype))
    fields, tensors = read_safetensors(reply.body)
    for name in ("output", "attention"):
        expected = np.array(plain.pop(name), np.float32).astype(DTYPES[dtype])
        assert list(expected.shape) == plain["shapes"][name]
        assert np.array_equal(unpack(packed.pop(name)), expected)
        assert np.array_equal(tensors[name], expected)
    assert fields == packed == plain


def test_what_is_not_floats_keeps_its_type(server):
    asked = request(5, reduce={"top_k": 2}, labels=[[1] * 5, [2, 3]])
    asked["return"] = ["attention", "predictions", "loss"]
    plain = server.post("/v1/forward", asked).json()
    fields, tensors = read_safetensors(
        server.post("/v1/forward", {**asked, "encoding": "safetensors"}).body
    )
    assert tensors["attention_keys"].tolist() == plain["attention_keys"]
    assert (fields["predictions"], fields["loss"]) == (plain["predictions"], plain["loss"])
    mask = {"queries": 3, "masks": {"causal": True}, "encoding": "safetensors"}
    _, tensors = read_safetensors(server.post("/v1/mask", mask).body)
    assert np.array_equal(tensors["blocked"][0, 0], np.triu(np.ones((3, 3), bool), 1))


@pytest.mark.parametrize("length", LENGTHS)
def test_decimals_round(server, length):
    exact = np.array(server.post("/v1/forward", request(length)).json()["output"], np.float32)
    rounded = server.post("/v1/forward", request(length, decimals=3)).json()["output"]
    assert np.abs(np.array(rounded) - exact).max() <= 0.5e-3 + 1e-9
    assert np.array_equal(np.round(rounded, 3), rounded)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_a_posted_tensor_may_be_base64(server, dtype):
    values = np.random.default_rng(0).normal(size=(2, 5, 8)).astype(DTYPES[dtype])
    data = base64.encodebytes(values.tobytes()).decode()  # with line breaks, as `base64` writes
    packed = {"dtype": dtype, "shape": [2, 5, 8], "data": data}
    assert (
        server.post("/v1/forward", {"embeddings": packed}).json()
        == server.post("/v1/forward", {"embeddings": values.tolist()}).json()
    )


def test_a_hidden_score_is_null_or_minus_infinity(server):
    asked = {"q": [[1], [1]], "k": [[2], [3]], "v": [[0], [0]], "masks": {"causal": True}}
    asked["return"] = ["scores"]
    assert server.post("/v1/attention", asked).json()["scores"] == [[[[2, None], [2, 3]]]]
    packed = server.post("/v1/attention", {**asked, "encoding": "base64"}).json()
    assert unpack(packed["scores"]).tolist() == [[[[2, -np.inf], [2, 3]]]]
