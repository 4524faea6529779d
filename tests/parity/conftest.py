"""The tolerances, and a table of the largest differences that the run saw."""

from collections import defaultdict

import pytest
import torch

# (absolute, relative to the reference's value)
WEIGHTS = (1e-4, 0.0)
VALUES = (1e-3, 1e-4)
COLUMNS = ("attention", "states", "logits", "activations")

# subject -> column -> (largest difference, largest share of its tolerance)
LARGEST = defaultdict(dict)


def column_of(path):
    if path[0] == "activations":
        return "attention" if path[1].endswith("pattern") else "activations"
    if path[-1].endswith("attention"):
        return "attention"
    is_state = path[0].endswith(("output", "states", "pooled"))
    return "states" if is_state else "logits"


def as_tensor(value):
    def nulls_to_nan(item):
        if isinstance(item, list):
            return [nulls_to_nan(inner) for inner in item]
        return torch.nan if item is None else item

    return value if isinstance(value, torch.Tensor) else torch.tensor(nulls_to_nan(value))


def compare_numbers(subject, path, want, got, in_float32):
    where, column = ".".join(path), column_of(path)
    assert got.shape == want.shape, f"{where} has the wrong shape"
    present = want.isfinite()
    assert torch.equal(got.isfinite(), present), f"{where} is null in the wrong places"
    absolute, relative = WEIGHTS if column == "attention" else VALUES
    difference = torch.where(present, (got - want).abs(), 0)
    tolerance = absolute + relative * torch.where(present, want.abs(), 0)
    if in_float32 is not None:
        tolerance = tolerance.maximum((as_tensor(in_float32) - want)[present].abs().max())
    share = difference / tolerance
    seen = difference.max().item(), share.max().item()
    LARGEST[subject][column] = tuple(map(max, seen, LARGEST[subject].get(column, seen)))
    worst = tuple(map(int, torch.unravel_index(share.argmax(), share.shape)))
    assert seen[1] <= 1, f"{where}{list(worst)} is {got[worst]:.7g}, expected {want[worst]:.7g}"


def compare(subject, want, got, path=(), in_float32=None):
    if isinstance(want, torch.Tensor | float):
        compare_numbers(subject, path, as_tensor(want), as_tensor(got), in_float32)
    elif isinstance(want, dict):
        for key, item in want.items():
            assert key in got, f"{'.'.join((*path, key))} is missing"
            compare(subject, item, got[key], (*path, key), in_float32 and in_float32[key])
    elif isinstance(want, list) and want and isinstance(want[0], list | dict):
        for index, pair in enumerate(zip(want, got, strict=True)):
            compare(subject, *pair, (*path, str(index)), in_float32 and in_float32[index])
    else:
        assert got == want, f"{'.'.join(path)} differs"


@pytest.fixture
def assert_agrees():
    """Asserts that a reply holds the reference's: numbers within tolerance, the rest exactly.

    If the reference is in float64, `in_float32` may be the same reply in float32. A result may
    then be as far off as the worst value of that one is.
    """
    return compare


@pytest.fixture
def assert_same_reply():
    """Asserts that a server and a Reference agree on one request."""

    def check(subject, server, reference, request):
        if "max_new_tokens" in request:
            answer, reply = reference.generate, server.post("/v1/generate", request)
        else:
            answer = reference.forward
            reply = server.post("/v1/forward", request | {"encoding": "safetensors"})
            rows = reference.tokenize(request)["tokens"]
            lengths = reply.get("lengths", [len(row) for row in reply["tokens"]])
            assert [row[:n] for row, n in zip(reply["tokens"], lengths, strict=True)] == rows
        expected = answer(request)
        try:
            compare(subject, expected, reply)
        except AssertionError:
            # The reference rounds too. Where the two disagree, float64 says who is wrong.
            with reference.in_float64():
                exact = answer(request)
            compare(f"{subject}, in float64", exact, reply, in_float32=expected)

    return check


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: part of make parity-quick")


def pytest_terminal_summary(terminalreporter):
    if not LARGEST:
        return
    terminalreporter.section("largest differences, and the most of a tolerance used")
    rows = [["Model", *map(str.title, COLUMNS)], ["---"] * (len(COLUMNS) + 1)]
    for subject, seen in LARGEST.items():
        cells = ["{:.1e} ({:.0%})".format(*seen[name]) if name in seen else "" for name in COLUMNS]
        rows.append([subject, *cells])
    for row in rows:
        terminalreporter.write_line(f"| {' | '.join(row)} |")
