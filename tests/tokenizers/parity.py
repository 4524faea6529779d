"""Compares attnd's tokenizers with the references on seeded text: parity DRIVER [NAME...]."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError
from sentencepiece import SentencePieceProcessor
from tokenizers import AddedToken, Tokenizer
from transformers import GemmaTokenizer, logging
from transformers.tokenization_utils_base import generate_merges

from tests.tokenizers.make_fixtures import BYTE_TOKENS
from tests.tokenizers.reference import (
    FIXTURES,
    OLDER_FILES,
    Library,
    Reference,
    ask_attnd,
    download,
    load_reference,
    random_cases,
)
from tests.tokenizers.settings import KINDS, Kind, folders_of

N_TEXTS = 3000
N_TEXTS_A_SETTING = 60
MODELS = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "dslim/bert-base-NER",
    "google-t5/t5-small",
    "google/flan-t5-small",
    "facebook/bart-large-mnli",
    "EleutherAI/pythia-160m",
    "answerdotai/ModernBERT-base",
]
# Mirrors of the hub often lack these.
OPTIONAL = ["HuggingFaceTB/SmolLM2-135M-Instruct", "Helsinki-NLP/opus-mt-en-de"]
# These are also read with their tokenizer.json taken away.
ALSO_FROM_OLDER_FILES = ["bert-base-uncased", "gpt2", "roberta-base", "mpnet-base-v2", "t5-small"]
# transformers 5 drops SmolLM's split at every digit, with which the model was trained.
AS_THE_FILE_HAS_IT = OPTIONAL[0]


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


def write_full_size_gemma(folder: Path) -> None:
    """Has as many tokens and added tokens as Gemma 3's, which is gated."""
    file = hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")
    model = SentencePieceProcessor(model_file=file)
    added = ["\n" * n for n in range(1, 32)] + [f"<unused{i}>" for i in range(6242)]
    tokens = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *added, *BYTE_TOKENS]
    tokens += [model.id_to_piece(i) for i in range(3, len(model))]
    tokens += [f"▁{i}▁" for i in range(10_000)]
    vocab = {token: i for i, token in enumerate(list(dict.fromkeys(tokens))[:262_144])}
    tokenizer = GemmaTokenizer(vocab, generate_merges(vocab), add_bos_token=True)
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in added])
    tokenizer.save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps({"model_type": "gemma3_text"}))


def subjects(
    is_wanted: Callable[[str], bool], scratch: Path
) -> Iterator[tuple[str, Path, Reference]]:
    for folder in sorted(FIXTURES.iterdir()):
        if is_wanted(str(folder)):
            yield str(folder), folder, load_reference(folder)
    for model in filter(is_wanted, MODELS + OPTIONAL):
        try:
            folder = download(model)
        except (HfHubHTTPError, FileNotFoundError):
            if model not in OPTIONAL:
                raise
            print(f"{model:60} NOT CHECKED: it could not be downloaded")
            continue
        if model == AS_THE_FILE_HAS_IT:
            yield model, folder, Library(Tokenizer.from_file(str(folder / "tokenizer.json")))
            continue
        yield model, folder, load_reference(folder)
        if model.endswith(tuple(ALSO_FROM_OLDER_FILES)):
            (older := scratch / model).mkdir(parents=True)
            for file in (file for pattern in OLDER_FILES for file in folder.glob(pattern)):
                shutil.copy(file, older)
            # RoBERTa's mask takes the space before it, as in its tokenizer.json.
            is_roberta = model == "FacebookAI/roberta-base"
            yield f"{model}, older files", older, load_reference(folder if is_roberta else older)
    if is_wanted(name := "Marian made of T5's and XLM-RoBERTa's SentencePiece files"):
        write_full_size_marian(scratch)
        yield name, scratch, load_reference(scratch)
    if is_wanted(name := "Gemma of 262,144 tokens, made of XLM-RoBERTa's pieces"):
        write_full_size_gemma(scratch / "full-size")
        yield name, scratch / "full-size", load_reference(scratch / "full-size")


def find_differences(driver: str, folder: Path, reference: Reference, n_texts: int) -> list[str]:
    """Shortest question first."""
    cases = list(random_cases(reference, seed=1, count=n_texts))
    answers = ask_attnd(driver, folder, [question for question, _ in cases])
    wrong = [
        f"  {question!a}\n  {key} should be {expected.get(key)!a}"
        f"\n  {key} came out  {answer.get(key)!a}"
        for (question, expected), answer in zip(cases, answers, strict=True)
        for key in ["error", *expected]
        if answer.get(key) != expected.get(key)
    ]
    return sorted(wrong, key=lambda text: text.index("\n"))


def check_subject(driver: str, name: str, folder: Path, reference: Reference) -> int:
    wrong = find_differences(driver, folder, reference, N_TEXTS)
    print(f"{name:60} {N_TEXTS} texts, {len(wrong)} differences", *wrong[:1], sep="\n", flush=True)
    return len(wrong)


def check_settings(driver: str, kind: Kind, scratch: Path) -> int:
    """Each folder matches, or is refused by the name of the setting that was changed."""
    outcomes: Counter[str] = Counter()
    for form, setting, folder, reference in folders_of(kind, scratch / kind.model_type):
        try:
            wrong = find_differences(driver, folder, reference, N_TEXTS_A_SETTING)
            outcome = "differ" if wrong else "match"
        except subprocess.CalledProcessError as failure:
            wrong = [message := failure.stderr.decode()]
            is_named = any(f"`{key}`" in message for key in setting)
            outcome = "refused" if is_named and "not implemented" in message else "differ"
        outcomes[outcome] += 1
        if outcome == "differ":
            print(f"{kind.model_type}, {form}, {setting}", wrong[0], sep="\n")
    print(
        f"{'settings of ' + kind.model_type:60}", *(f"{n} {what}" for what, n in outcomes.items())
    )
    return outcomes["differ"]


def main(driver: str, *wanted: str) -> int:
    def is_wanted(name: str) -> bool:
        return not wanted or any(word in name for word in wanted)

    logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as scratch:
        counts = [check_subject(driver, *row) for row in subjects(is_wanted, Path(scratch))]
        counts += [
            check_settings(driver, kind, Path(scratch))
            for kind in KINDS
            if is_wanted(f"settings/{kind.model_type}")
        ]
    return 0 if counts and not any(counts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
