"""Compares attnd's tokenizers with the references on seeded text: parity DRIVER [NAME...]."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError
from sentencepiece import SentencePieceProcessor

from tests.tokenizers.reference import (
    FIXTURES,
    OLDER_FILES,
    Reference,
    ask_attnd,
    download,
    load_reference,
    random_cases,
)

N_TEXTS = 3000
MODELS = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "dslim/bert-base-NER",
    "google-t5/t5-small",
    "google/flan-t5-small",
    "facebook/bart-large-mnli",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "Helsinki-NLP/opus-mt-en-de",
]
# Mirrors of the hub often lack these.
OPTIONAL = MODELS[-2:]
# These are also read with their tokenizer.json taken away.
ALSO_FROM_OLDER_FILES = [MODELS[0], MODELS[3], MODELS[4], MODELS[7], MODELS[11]]


def write_full_size_marian(folder: Path) -> None:
    """Has real normalisation rules and scores, whether or not a real Marian can be had."""
    files = {
        "source.spm": hf_hub_download("google-t5/t5-small", "spiece.model"),
        "target.spm": hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"),
    }
    tokens = ["</s>", "<unk>", "<pad>", ">>fr<<"]
    for name, file in files.items():
        shutil.copy(file, folder / name)
        model = SentencePieceProcessor(model_file=file)
        tokens += [model.id_to_piece(i) for i in range(3, 32000)]
    vocab = {token: i for i, token in enumerate(dict.fromkeys(tokens))}
    (folder / "vocab.json").write_text(json.dumps(vocab))


def subjects(wanted: list[str], scratch: Path) -> Iterator[tuple[str, Path, Reference]]:
    def is_wanted(name: str) -> bool:
        return not wanted or any(word in name for word in wanted)

    for folder in sorted(FIXTURES.iterdir()):
        if is_wanted(str(folder)):
            yield str(folder), folder, load_reference(folder)
    for model in filter(is_wanted, MODELS):
        try:
            folder = download(model)
        except (HfHubHTTPError, FileNotFoundError):
            if model not in OPTIONAL:
                raise
            print(f"{model:60} NOT CHECKED: it could not be downloaded")
            continue
        reference = load_reference(folder)
        yield model, folder, reference
        if model in ALSO_FROM_OLDER_FILES:
            (scratch / model).mkdir(parents=True)
            for file in (file for pattern in OLDER_FILES for file in folder.glob(pattern)):
                shutil.copy(file, scratch / model)
            if (folder / "vocab.txt").exists():  # MPNet's two forms disagree about <unk>
                reference = load_reference(scratch / model)
            yield f"{model}, older files", scratch / model, reference
    if is_wanted(name := "Marian made of T5's and XLM-RoBERTa's SentencePiece files"):
        write_full_size_marian(scratch)
        yield name, scratch, load_reference(scratch)


def count_differences(driver: str, name: str, folder: Path, reference: Reference) -> int:
    cases = list(random_cases(reference, seed=1, count=N_TEXTS))
    answers = ask_attnd(driver, folder, [question for question, _ in cases])
    wrong = [
        (question, key, expected.get(key), answer.get(key))
        for (question, expected), answer in zip(cases, answers, strict=True)
        for key in ["error", *expected]
        if answer.get(key) != expected.get(key)
    ]
    print(f"{name:60} {N_TEXTS} texts, {len(wrong)} differences", flush=True)
    for question, key, right, found in sorted(wrong, key=lambda row: len(str(row[0])))[:1]:
        print(f"  {question!a}\n  {key} should be {right!a}\n  {key} came out  {found!a}")
    return len(wrong)


def main(driver: str, *wanted: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        counts = [count_differences(driver, *row) for row in subjects(list(wanted), Path(scratch))]
    return 0 if counts and not any(counts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
