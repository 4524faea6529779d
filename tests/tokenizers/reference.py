"""The right answers to the questions of tests/support/tokenizer_answer.h."""

import json
import random
import subprocess
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars
from tokenizers import Encoding, Tokenizer

from tests.tokenizers.texts import random_text

Json = dict[str, Any]

FIXTURES = Path("tests/fixtures/tokenizers")
OLDER_FILES = ["vocab.*", "merges.txt", "*.spm", "*.model", "*_tokens*.json", "*config.json"]


def download(model: str) -> Path:
    disable_progress_bars()
    return Path(snapshot_download(model, allow_patterns=["tokenizer.json", *OLDER_FILES]))


def ask_attnd(driver: str, folder: Path, questions: Sequence[Json]) -> list[Json]:
    lines = "".join(json.dumps(question) + "\n" for question in questions).encode()
    done = subprocess.run([driver, folder], input=lines, capture_output=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def in_all_units(question: Json, sequences: list[int], offsets: list[tuple[int, int]]) -> Json:
    texts = [question["text"], question.get("pair", ""), ""]
    before = [texts[s][:at] for s, span in zip(sequences, offsets, strict=True) for at in span]
    return {
        "codepoint": [at for span in offsets for at in span],
        "utf16": [len(text.encode("utf-16-le")) // 2 for text in before],
        "byte": [len(text.encode()) for text in before],
    }


def without_empty_lists(answer: Json) -> Json:
    return {key: value for key, value in answer.items() if value != []}


class Reference(Protocol):
    added: list[str]

    def vary(self, rng: random.Random, question: Json) -> Json: ...
    def random_id(self, rng: random.Random) -> int: ...
    def encode(self, question: Json) -> Json: ...
    def decode(self, ids: list[int], skip_special_tokens: bool) -> str: ...


class Library:
    """The tokenizers library."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.added = [t.content for _, t in sorted(tokenizer.get_added_tokens_decoder().items())]
        self.size = tokenizer.get_vocab_size()

    def lengths(self, question: Json) -> list[int]:
        texts = (question["text"], question.get("pair", ""))
        return [len(self.tokenizer.encode(text, add_special_tokens=False)) for text in texts]

    def vary(self, rng: random.Random, question: Json) -> Json:
        if rng.random() < 0.25:
            question["max_tokens"] = limit = rng.randint(5, 40)
            # The library stops counting at the limit, so it cannot tell which of two texts past
            # it is the longer. That matters only when an odd token is left over.
            if min(self.lengths(question)) >= limit:
                n_special = self.tokenizer.num_special_tokens_to_add(True)
                question["max_tokens"] += (limit - n_special * question.get("special", True)) % 2
        return question

    def random_id(self, rng: random.Random) -> int:
        return rng.randrange(self.size + 3)

    def run(self, question: Json) -> Encoding:
        if "max_tokens" in question:
            self.tokenizer.enable_truncation(question["max_tokens"])
        return self.tokenizer.encode(
            question["text"], question.get("pair"), add_special_tokens=question.get("special", True)
        )

    def encode(self, question: Json) -> Json:
        found = self.run(question)
        self.tokenizer.no_truncation()
        words = [-1 if word is None else word for word in found.word_ids]
        sequences = [-1 if w < 0 else s for w, s in zip(words, found.sequence_ids, strict=True)]
        return without_empty_lists(
            {
                "ids": found.ids,
                "types": found.type_ids,
                "sequences": sequences,
                "words": words,
                "cut": [n - sequences.count(i) for i, n in enumerate(self.lengths(question))],
                **in_all_units(question, sequences, found.offsets),
            }
        )

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens)


class Auto(Library):
    """transformers' AutoTokenizer, called as its users call it."""

    def __init__(self, folder: Path, **arguments: object) -> None:
        from transformers import AutoTokenizer  # slow to import

        self.auto = AutoTokenizer.from_pretrained(folder, **arguments)
        super().__init__(self.auto.backend_tokenizer)

    def run(self, question: Json) -> Encoding:
        pair = question.get("pair")
        return self.auto(  # as a batch, where an empty pair is still a pair
            [question["text"]],
            None if pair is None else [pair],
            add_special_tokens=question.get("special", True),
            truncation="max_tokens" in question,
            max_length=question.get("max_tokens"),
            verbose=False,
        ).encodings[0]

    def encode(self, question: Json) -> Json:
        answer = super().encode(question)
        inputs = self.auto.init_kwargs.get("model_input_names", ["token_type_ids"])
        if "token_type_ids" not in inputs and "types" in answer:
            answer["types"] = [0] * len(answer["types"])
        return answer

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        return self.auto.decode(ids, skip_special_tokens=skip_special_tokens)


class Marian:
    """Ids and text from transformers, which has no offsets; those are SentencePiece's own."""

    def __init__(self, folder: Path, **arguments: object) -> None:
        from transformers import MarianTokenizer  # slow to import

        warnings.filterwarnings("ignore", ".*sacremoses")  # encoding does not use it
        self.tokenizer = MarianTokenizer.from_pretrained(folder, **arguments)
        self.added = sorted(self.tokenizer.all_special_tokens)

    def vary(self, rng: random.Random, question: Json) -> Json:
        question["text"] = rng.choice([""] * 5 + [">>fr<< ", ">>xx<<", ">>"]) + question["text"]
        return question | {"target": rng.random() < 0.5}

    def random_id(self, rng: random.Random) -> int:
        return rng.randrange(len(self.tokenizer))

    def encode(self, question: Json) -> Json:
        text, pair = question["text"], question.get("pair")
        is_target, special = question.get("target", False), question.get("special", True)
        names = ("text_target", "text_pair_target") if is_target else ("text", "text_pair")
        texts = dict(zip(names, (text, pair), strict=True))
        answer = {"ids": self.tokenizer(**texts, add_special_tokens=special)["input_ids"]}
        if pair is None and not any(token in text for token in [*self.added, ">>"]):
            model = self.tokenizer.spm_target if is_target else self.tokenizer.spm_source
            pieces = model.encode(text, out_type="immutable_proto").pieces
            offsets = [(piece.begin, piece.end) for piece in pieces] + [(0, 0)] * special
            answer |= in_all_units(question, [0] * len(offsets), offsets)
        return without_empty_lists(answer)

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=skip_special_tokens)


def load_reference(folder: Path) -> Reference:
    if (folder / "source.spm").exists():
        return Marian(folder)
    if (folder / "config.json").exists():
        return Auto(folder)
    return Library(Tokenizer.from_file(str(folder / "tokenizer.json")))


def decoding_case(reference: Reference, ids: list[int]) -> tuple[Json, Json]:
    texts = {"decoded": reference.decode(ids, False), "plain": reference.decode(ids, True)}
    return {"ids": ids}, texts


def random_cases(
    reference: Reference, seed: int, count: int, max_words: int = 16
) -> Iterator[tuple[Json, Json]]:
    """For each text, its encoding and the decoding of that, or of random ids."""
    rng = random.Random(seed)
    for _ in range(count):
        question: Json = {"text": random_text(rng, reference.added, max_words)}
        if rng.random() < 0.3:
            question["pair"] = random_text(rng, reference.added, max_words)
        if rng.random() < 0.2:
            question["special"] = False
        question = reference.vary(rng, question)
        answer = reference.encode(question)
        yield question, answer
        ids = answer.get("ids", [])
        if rng.random() < 0.3 or not ids:
            ids = [reference.random_id(rng) for _ in range(rng.randint(1, 8))]
        yield decoding_case(reference, ids)
