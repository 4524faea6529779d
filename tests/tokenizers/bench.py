"""Times loading, and encoding some text and ten times as much, beside the library: bench DRIVER."""

import random
import sys
import time
from collections.abc import Callable
from functools import partial

from tokenizers import Tokenizer

from tests.tokenizers.reference import ask_attnd, download
from tests.tokenizers.texts import WORDS

MODELS = ["google-bert/bert-base-uncased", "openai-community/gpt2", "FacebookAI/xlm-roberta-base"]
SIZE = 100_000  # characters
N_RUNS = 3
MAX_GROWTH = 30  # quadratic time would give 100


def texts(size: int) -> dict[str, str]:
    rng = random.Random(0)
    return {
        "mixed scripts": " ".join(rng.choices(WORDS, k=size // 2))[:size],
        "one word": "".join(rng.choices("etaoinshrdlu", k=size)),
        "spaces": " " * (size - 1) + "a",
    }


def best_seconds(action: Callable[[], object]) -> float:
    times = []
    for _ in range(N_RUNS):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return min(times)


def bench(driver: str, model: str) -> bool:
    folder = download(model)
    load = partial(Tokenizer.from_file, str(folder / "tokenizer.json"))
    ours = min(ask_attnd(driver, folder, [{"time": ""}])[0]["load_seconds"] for _ in range(N_RUNS))
    print(f"\n{model}: loads in {ours * 1e3:.0f} ms, the library {best_seconds(load) * 1e3:.0f} ms")
    print(f"{'':14}{'attnd ms':>10}{'growth':>8}{'library ms':>12}{'growth':>8}{'speed-up':>10}")
    library, is_linear = load(), True
    for (name, short), long in zip(texts(SIZE).items(), texts(10 * SIZE).values(), strict=True):
        mine, theirs = [], []
        for text in short, long:
            answers = ask_attnd(driver, folder, [{"time": text}] * N_RUNS)
            if answers[0]["tokens"] != len(library.encode(text)):
                sys.exit(f"{model} gives the wrong number of tokens for {name}")
            mine.append(min(answer["seconds"] for answer in answers))
            theirs.append(best_seconds(partial(library.encode, text)))
        print(
            f"{name:14}{mine[1] * 1e3:10.1f}{mine[1] / mine[0]:7.1f}x{theirs[1] * 1e3:12.1f}"
            f"{theirs[1] / theirs[0]:7.1f}x{theirs[1] / mine[1]:9.1f}x",
            flush=True,
        )
        is_linear &= mine[1] < MAX_GROWTH * mine[0]
    return is_linear


def main(driver: str) -> int:
    print(f"Encoding {10 * SIZE:,} characters; growth is that time over the time for a tenth.")
    results = [bench(driver, model) for model in MODELS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
