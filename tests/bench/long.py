"""Time and memory as the input grows, for each way of attending."""

import random
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from tests.bench import plot
from tests.bench.footprint import cost
from tests.bench.models import serve
from tests.bench.timing import Call, Effort, heading, megabytes, milliseconds, race, ratio, row
from tests.parity.server import PROGRAM

MODEL = {"architecture": "decoder", "vocab_size": 256, "d_model": 256, "heads": 4, "d_ff": 1024}
MECHANISMS: dict[str, dict[str, Any]] = {
    "full": {},
    "local": {"attention": "local", "chunk_length": 64},
    "window": {},
    "XL": {"positions": "xl", "segment_length": 64, "memory_length": 64},
    "LSH": {"attention": "lsh", "chunk_length": 64},
}
MASKS = {"window": {"window": 128}}
LENGTHS = (1024, 4096, 16384, 65536)
LONGEST_FULL = 16384
FLAGS = ("--max-tokens", LENGTHS[-1], "--timeout", 600)
Curves = dict[str, dict[int, float]]


def request(name: str, length: int) -> dict[str, Any]:
    config = MODEL | {"layers": 2} | MECHANISMS[name]
    ids = random.Random(length).choices(range(256), k=length)
    return {"config": config, "tokens": [ids], "masks": MASKS.get(name), "return": ["loss"]}


def measure(lengths: tuple[int, ...], effort: Effort) -> tuple[Curves, Curves]:
    """Seconds and bytes. All calls take turns, so that no ratio spans a change in the machine."""
    cases = [(name, n) for name in MECHANISMS for n in lengths]
    cases = [(name, n) for name, n in cases if name != "full" or n <= LONGEST_FULL]
    with serve(None, *FLAGS) as server:
        calls = [Call(server, "/v1/forward", request(*case)) for case in cases]
        durations = race({str(n): call for n, call in enumerate(calls)}, effort)
    times: Curves = {name: {} for name in MECHANISMS}
    sizes: Curves = {name: {} for name in MECHANISMS}
    for (name, length), duration in zip(cases, durations.values(), strict=True):
        times[name][length] = duration
        # Huge pages move a size by 2 MB from one server to the next, which the shortest feel.
        n_servers = effort.rounds if length <= LENGTHS[1] else 1
        sizes[name][length] = median(
            cost(None, request(name, length), *FLAGS)[0] for _ in range(n_servers)
        )
    return times, sizes


def long_inputs(effort: Effort) -> None:
    """Full, local, windowed, XL and LSH attention from 1,024 to 65,536 tokens, with a plot."""
    lengths = LENGTHS[:2] if effort.is_quick else LENGTHS
    times, sizes = measure(lengths, effort)
    tables = {"time (ms)": (times, milliseconds), "peak memory (MB)": (sizes, megabytes)}
    for title, (curves, spell) in tables.items():
        columns = [f"{length:,}" for length in lengths]
        heading(f"Long inputs: {title}", "Tokens", *columns, "Worst cost of 4× as many")
        for name, curve in curves.items():
            growth = max(after / before for before, after in pairwise(curve.values()))
            cells = [spell(curve[length]) if length in curve else "" for length in lengths]
            row(name, *cells, ratio(growth))
    picture = Path(PROGRAM).with_name("long-inputs.svg")
    panels = [plot.Panel("Time (ms)", times, 1e-3), plot.Panel("Peak memory (MB)", sizes, 1e6)]
    picture.write_text(plot.draw(panels, "tokens"))
    print(f"\nThe plot is in {picture}.")
