"""Toy corpora for `attnd train`, and readers of what it writes."""

import array
import csv
import json
import random
import resource
import signal
import struct
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from conftest import PATIENCE, PROGRAM, environment

NUMBERS = {"one": "eins", "two": "zwei", "three": "drei", "four": "vier", "five": "fünf"}
SMALL = {"d_model": 16, "heads": 2, "layers": 1, "d_ff": 32}
QUICK = ("--config", json.dumps(SMALL), "--batch-tokens", 48, "--warmup", 10)
# All that a run writes but its checkpoint, which also has the time that it took.
RESULTS = ("model.safetensors", "config.json", "tokenizer.json", "log.csv", "curves.svg")


def translations(count: int, seed: int = 0) -> tuple[list[str], list[str]]:
    """Word for word, from English to German."""
    draw = random.Random(seed)
    rows = [draw.choices(list(NUMBERS), k=draw.randint(2, 4)) for _ in range(count)]
    return [" ".join(row) for row in rows], [" ".join(NUMBERS[w] for w in row) for row in rows]


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("".join(line + "\n" for line in lines), "utf-8")
    return path


def write_pairs(
    folder: Path, sources: Iterable[str], targets: Iterable[str], flag: str = "--"
) -> tuple[str, Path, str, Path]:
    """Returns the flags that name the files."""
    source = write_lines(folder / f"{flag[2:]}source", sources)
    target = write_lines(folder / f"{flag[2:]}target", targets)
    return f"{flag}source", source, f"{flag}target", target


def start(
    *flags: object, most_bytes: int = 0, stderr: int = subprocess.PIPE
) -> subprocess.Popen[str]:
    """A run in progress, which can write no file larger than `most_bytes`."""

    def prepare() -> None:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # even if the tests run under nohup
        if most_bytes:
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    command = [PROGRAM, "train", *map(str, flags)]
    return subprocess.Popen(
        command,
        env=environment({"ATTND_THREADS": "1"}),
        stderr=stderr,
        text=True,
        preexec_fn=prepare,
    )


def finish(process: subprocess.Popen[str]) -> tuple[int, str]:
    """Its exit status, and what it has still to say."""
    try:
        said = process.communicate(timeout=PATIENCE)[1]
        return process.returncode, said
    finally:
        process.kill()


def train(*flags: object) -> str:
    status, said = finish(start(*flags))
    assert status == 0, said
    return said


def refusal(*flags: object, status: int = 1, most_bytes: int = 0) -> str:
    """The last line of a run that fails."""
    found, said = finish(start(*flags, most_bytes=most_bytes))
    assert found == status, said
    assert said.count("attnd: ") == 1 and said.splitlines()[-1].startswith("attnd: ")
    return said.splitlines()[-1]


def results(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in RESULTS}


def read_json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def read_log(folder: Path) -> list[dict[str, float]]:
    with (folder / "log.csv").open() as file:
        return [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(file)]


def read_tensors(path: Path) -> dict[str, Sequence[float]]:
    """Each float32 tensor of a safetensors file, flattened."""
    data = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:end])
    del header["__metadata__"]
    ranges = {name: slice(*entry["data_offsets"]) for name, entry in header.items()}
    return {name: array.array("f", data[end:][at]) for name, at in ranges.items()}
