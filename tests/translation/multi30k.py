"""Trains a translator on Multi30k, English to German, and prints its BLEU.

The data folder holds train, val and test2016, each as .en and .de, lower-cased and tokenized. Flags
that are not listed here go to `attnd train`."""

import argparse
import subprocess
from pathlib import Path

from sacrebleu.metrics import BLEU

from tests.parity.server import PROGRAM, Server, serving

ROWS_PER_REQUEST = 20


def train(data: Path, model: Path, flags: list[str]) -> None:
    files = {"source": "train.en", "target": "train.de"}
    files |= {"validation-source": "val.en", "validation-target": "val.de"}
    named = [word for flag, name in files.items() for word in (f"--{flag}", str(data / name))]
    subprocess.run([PROGRAM, "train", *named, "--out", str(model), *flags], check=True)


def translate(server: Server, lines: list[str], beams: int, length_penalty: float) -> list[str]:
    settings = {"beams": beams, "length_penalty": length_penalty, "max_new_tokens": 100}
    return [
        result["text"]
        for first in range(0, len(lines), ROWS_PER_REQUEST)
        for result in server.post(
            "/v1/generate", {"text": lines[first : first + ROWS_PER_REQUEST], **settings}
        )["results"]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path, help="the folder to train into")
    parser.add_argument("--score-only", action="store_true", help="the model is trained already")
    parser.add_argument("--sets", default="val,test2016", help="tune on val alone")
    parser.add_argument("--beams", type=int, default=5)
    parser.add_argument("--length-penalty", type=float, default=1.0)
    arguments, flags = parser.parse_known_args()
    if arguments.score_only and flags:
        parser.error(f"nothing is trained, so {flags[0]} has no use")
    if not arguments.score_only:
        train(arguments.data, arguments.model, flags)

    bleu = BLEU(tokenize="none", force=True)
    with serving("--model", arguments.model) as server:
        for name in arguments.sets.split(","):
            sources, references = (
                (arguments.data / f"{name}.{language}").read_text("utf-8").splitlines()
                for language in ("en", "de")
            )
            found = translate(server, sources, arguments.beams, arguments.length_penalty)
            print(f"{name}: {bleu.corpus_score(found, [references])}", flush=True)
    print(bleu.get_signature())


if __name__ == "__main__":
    main()
