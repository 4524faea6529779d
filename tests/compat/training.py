"""Short runs of training with both builds, and what each makes of the other's files."""

import csv
import json
import random
import shutil
from collections.abc import Iterator
from pathlib import Path

from tests.compat.cases import REFORMER, XL, Json
from tests.compat.compare import Comparison, parse_safetensors
from tests.compat.program import Failure, Program

NUMBERS = {"one": "eins", "two": "zwei", "three": "drei", "four": "vier", "five": "fünf"}
SIZES = {"d_model": 16, "heads": 2, "layers": 2, "d_ff": 24}
RECIPE = ["--batch-tokens=64", "--warmup=10", "--dropout=0.2", "--hold-out=0.1", "--threads=2"]
RECIPE += ["--checkpoint-every=3", "--validate-every=4", "--weight-decay=0.01"]
PAIRS = ["--source={corpus}/source", "--target={corpus}/target"]
TEXT = ["--text={corpus}/source", "--join-lines", "--row-tokens=20"]
DESIGNS: dict[str, tuple[list[str], Json]] = {
    "translator": (PAIRS, {}),
    "paper": ([*PAIRS, "--separate-vocabularies"], {"norm": "post", "positions": "learned"}),
    "decoder": (TEXT, {"activation": "gelu"}),
    "local": (TEXT, {"attention": "local", "chunk_length": 4}),
    "reformer": (TEXT, REFORMER | {"hashes": 2, "max_positions": 64}),
    "xl": (TEXT, XL),
}


def write_corpus(folder: Path) -> None:
    draw = random.Random(0)
    rows = [draw.choices(list(NUMBERS), k=draw.randint(2, 6)) for _ in range(80)]
    (folder / "source").write_text("\n".join(" ".join(row) for row in rows), "utf-8")
    targets = (" ".join(NUMBERS[word] for word in row) for row in rows)
    (folder / "target").write_text("\n".join(targets), "utf-8")


def train(program: Program, out: Path, *flags: str) -> Path:
    done = program.run("train", "--out", out, *flags)
    if done.returncode:
        raise Failure(f"{program.path} train {' '.join(flags)} failed:\n{done.stderr}")
    return out


def begin(program: Program, design: str, corpus: Path, out: Path) -> Path:
    files, config = DESIGNS[design]
    flags = [flag.format(corpus=corpus) for flag in files]
    return train(program, out, *flags, *RECIPE, "--steps=8", "--config", json.dumps(SIZES | config))


def resume(program: Program, run: Path, out: Path) -> Path:
    return train(program, shutil.copytree(run, out), "--resume", "--steps=14")


def read_log(data: bytes) -> list[dict[str, float]]:
    rows = csv.DictReader(data.decode().splitlines())
    return [{column: float(cell) for column, cell in row.items() if cell} for row in rows]


def as_released(document: Json, released: Json) -> Json:
    """A learned tokenizer has gained a first step, NFC, which the corpus here does not need."""
    steps = document.get("normalizer", {}).get("normalizers", [])
    if steps and steps[0] == {"type": "NFC"} != released["normalizer"]["normalizers"][0]:
        del steps[0]
    return document


def differences(comparison: Comparison, old: Path, new: Path) -> Iterator[str]:
    """Between the folders of two runs."""
    for file in sorted(old.iterdir()):
        if not (new / file.name).exists():
            yield f"{file.name} is not written"
            continue
        before, after = file.read_bytes(), (new / file.name).read_bytes()
        # Adam makes whole steps of the rounding in a gradient that should be 0, such as a key
        # bias's. So where rounding is allowed, the losses in the log stand for the weights.
        if file.suffix == ".safetensors" and comparison.exact:
            tensors = [parse_safetensors(data)["tensors"] for data in (before, after)]
            yield from comparison.values(tensors[0], tensors[1], file.name)
        elif file.suffix == ".csv":
            yield from comparison.values(read_log(before), read_log(after), file.name)
        elif file.suffix == ".json":
            released = json.loads(before)
            yield from comparison.values(
                released, as_released(json.loads(after), released), file.name
            )
        if file.name != "checkpoint.safetensors":  # which also holds the time that the run took
            yield from comparison.data(before, after, file.name)
