"""Times attnd against its peers, and prints Markdown tables."""

import argparse
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import torch

from tests.bench import (
    accuracy,
    decoding,
    footprint,
    forward,
    generation,
    inside,
    load,
    long,
    reformer,
    sweeps,
    training,
)
from tests.bench.timing import FULL, QUICK, THREADS

PARTS = {
    "json": forward.attention_as_json,
    "pooled": forward.pooled,
    "generation": generation.generation,
    "accuracy": accuracy.accuracy,
    "batch": forward.batch,
    "clients": load.clients,
    "tiny": load.tiny,
    "startup": footprint.startup,
    "memory": footprint.memory,
    "decoding": decoding.decoding,
    "inside": inside.inside,
    "sweeps": sweeps.sweeps,
    "long": long.long_inputs,
    "reformer": reformer.speed,
    "hashing": reformer.recall,
    "training": training.training,
}
PEERS = ("torch", "transformers", "onnxruntime", "orjson", "fastapi")


def describe_machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    name = next(iter(re.findall(r"model name\s*: (.*)", cpu)), platform.machine())
    vectors = torch.backends.cpu.get_cpu_capability()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    peers = ", ".join(f"{peer} {version(peer)}" for peer in PEERS)
    return (
        f"{name} ({vectors}), {THREADS} threads, {memory:.0f} GiB, "
        f"load average {os.getloadavg()[0]:.1f} at the start.\nPeers: {peers}."
    )


def main() -> None:
    listing = "\n".join(f"  {name:12}{part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"parts:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="all of them by default")
    parser.add_argument("--quick", action="store_true", help="only show that each part runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}; choose from {', '.join(PARTS)}")

    torch.set_num_threads(THREADS)
    print(describe_machine())
    if arguments.quick:
        print("A quick run: one round, less work, and figures that mean little.")
    for name in arguments.parts or PARTS:
        PARTS[name](QUICK if arguments.quick else FULL)


if __name__ == "__main__":
    main()
