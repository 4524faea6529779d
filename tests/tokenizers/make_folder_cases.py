"""Writes tests/fixtures/tokenizer_folders.json: what AutoTokenizer makes of a folder's settings.

Each folder is files of a tiny tokenizer, with others written beside them. These are the quick few
of the cases that settings.py tries for every class.
"""

import json
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tokenizers import Tokenizer

from tests.tokenizers.make_fixtures import write_json
from tests.tokenizers.reference import (
    FIXTURES,
    Auto,
    Json,
    Library,
    Marian,
    Reference,
    decoding_case,
)


@dataclass
class Case:
    name: str
    model_type: str
    copies: dict[str, str]  # the path among the fixtures of each file
    settings: Json
    texts: list[str | Json]
    files: Json = field(default_factory=dict)
    # Where transformers 5 departs from how the model was trained: arguments that undo it, or None
    # to ask tokenizer.json itself.
    as_trained: Json | None = field(default_factory=dict)


def of(fixture: str, *names: str) -> dict[str, str]:
    return {name: f"{fixture}/{name}" for name in names or ["tokenizer.json"]}


def fixture_json(path: str) -> Json:
    return json.loads((FIXTURES / path).read_text())


def flan() -> Json:
    """As published, its tokenizer.json makes a token of the space before a sentinel."""
    document = fixture_json("t5/tokenizer.json")
    pieces = document["model"]["vocab"]
    pieces[0], pieces[2] = pieces[2], pieces[0]  # T5's class takes id 2 for the unknown token
    document["model"]["unk_id"] = 2
    tokenizer = Tokenizer.from_str(json.dumps(document))
    document["added_tokens"] = json.loads(tokenizer.to_str())["added_tokens"]
    return document


def target_vocabulary() -> Json:
    pieces = [piece for piece in fixture_json("marian/vocab.json") if piece[0] != "<"]
    return {piece: i for i, piece in enumerate(["</s>", "<unk>", *reversed(pieces)])}


BYTE_FILES = of("vocab_json", "vocab.json", "merges.txt")
FAIRSEQ_FILE = {"sentencepiece.bpe.model": "marian/source.spm"}
LLAMA_FILE = of("llama_model", "tokenizer.model")
MARIAN_FILES = of("marian", "source.spm", "target.spm", "vocab.json")
LLAMA = {"tokenizer_class": "LlamaTokenizerFast", "eos_token": "<unk>"}
CHAT = "the<s>cat <s> sat"
PAIR = {"text": "the cat sat on the mat", "pair": "Das Haus ist"}
LISTED = {"380": {"content": "<ent>", "normalized": False, "special": False}}
NUL_VOCABULARY = {"[UNK]": 0, "\0": 1, "a\0\\u0000": 2, "a": 3, "": 4, "\\u0000": 5, "\0a": 6}
NUL_MODEL = {"type": "BPE", "vocab": NUL_VOCABULARY, "merges": ["\0 a"], "ignore_merges": True}
NUL_DOCUMENT = {"added_tokens": [], "model": NUL_MODEL}
OPT = {"add_bos_token": True, "bos_token": "</s>", "eos_token": "</s>", "unk_token": "</s>"}

# fmt: off
CASES = [
    Case("sentinels", "t5", {}, {"extra_ids": 2}, ["The <extra_id_0> sat on <extra_id_1> mat "],
         {"tokenizer.json": flan()}),
    Case("only in added_tokens_decoder", "bert", of("bert"), {"added_tokens_decoder": LISTED},
         ["the <ent> sat"]),
    Case("only in added_tokens.json", "bert", of("bert"), {}, ["the <Ent> <e> sat"],
         {"added_tokens.json": {"<e>": 381, "<ent>": 380}}),
    Case("new special tokens", "bert", of("bert"),
         {"extra_special_tokens": ["<x>"], "image_token": "<i>"}, ["a<x> <i><p> b"],
         {"special_tokens_map.json": {"pad_token": {"content": "<p>", "rstrip": True}}}),
    Case("cased", "electra", of("bert"), {"do_lower_case": False}, ["The café"]),
    Case("accents", "bert", of("bert"), {"strip_accents": False, "tokenize_chinese_chars": False},
         ["The café 猫坐"]),
    Case("another cls_token", "bert", of("bert"), {"cls_token": "[MASK]"}, [PAIR]),
    Case("no type ids", "bert", of("bert"), {"model_input_names": ["input_ids"]}, [PAIR]),
    Case("left", "bert", of("bert"), {"truncation_side": "left"}, [PAIR | {"max_tokens": 9}]),
    Case("split", "bert", of("bert"), {"split_special_tokens": True}, ["a [MASK]"]),
    Case("clean", "t5", of("spiece", "spiece.model"), {"clean_up_tokenization_spaces": True},
         ["it 's a ' cat ' , do n't ."]),
    Case("BPE is not cleaned", "gpt2", BYTE_FILES, {"clean_up_tokenization_spaces": True}, ["a ."]),
    Case("no prefix space", "roberta", of("roberta"), {}, ["the cat <mask>"]),
    Case("prefix space", "roberta", BYTE_FILES, {"add_prefix_space": True, "trim_offsets": False},
         ["the cat"]),
    Case("legacy", "llama", of("llama2"), LLAMA | {"legacy": True}, [CHAT]),
    Case("not legacy", "llama", of("llama2"), LLAMA | {"legacy": False}, [CHAT]),
    Case("Llama with no space", "llama", of("llama2"), LLAMA | {"add_prefix_space": False},
         [" the cat"]),
    Case("Llama's eos", "llama", of("llama2"), LLAMA | {"add_eos_token": True}, [PAIR],
         as_trained={"add_bos_token": True, "add_eos_token": True}),
    Case("Mistral", "mistral", of("llama2"), LLAMA | {"legacy": False}, [CHAT]),
    Case("SmolLM's digits", "llama", of("smollm"), {"tokenizer_class": "GPT2Tokenizer"},
         ["In 2017 or 1000000"], as_trained=None),
    Case("OPT", "opt", BYTE_FILES, OPT, ["the cat", PAIR]),
    Case("GPT-NeoX", "gpt_neox", of("roberta"), {}, ["the  cat"]),
    Case("Qwen2", "qwen2", BYTE_FILES, LLAMA, ["WE'LL in 2017\n\n cafe\u0301"]),
    Case("Gemma", "gemma2", LLAMA_FILE, {"bos_token": "<s>", "add_bos_token": True}, ["the cat ☃"]),
    Case("XLM-RoBERTa", "xlm-roberta", FAIRSEQ_FILE, {}, ["the <mask>  ﬁ ☃", PAIR]),
    Case("CamemBERT", "camembert", FAIRSEQ_FILE, {}, ["the <mask>  ﬁ ☃", PAIR]),
    Case("NUL", "llama", {}, {}, ["\0", "a\0\\u0000", "\\u0000", "a\0a\0"],
         {"tokenizer.json": NUL_DOCUMENT}),
    Case("two vocabularies", "marian", MARIAN_FILES, {"separate_vocabs": True},
         [{"text": "Das Haus ist wunderbar!", "target": True}],
         {"target_vocab.json": target_vocabulary()}),
]
# fmt: on


def reference_of(case: Case, folder: Path) -> Reference:
    if case.as_trained is None:
        return Library(Tokenizer.from_file(str(folder / "tokenizer.json")))
    return Marian(folder) if case.model_type == "marian" else Auto(folder, **case.as_trained)


def answer(case: Case, folder: Path) -> Json:
    files = {"config.json": {"model_type": case.model_type}, "tokenizer_config.json": case.settings}
    files |= case.files
    for name, source in case.copies.items():
        shutil.copy(FIXTURES / source, folder / name)
    for name, value in files.items():
        write_json(folder / name, value)
    reference = reference_of(case, folder)
    questions = [{"text": text} if isinstance(text, str) else text for text in case.texts]
    cases = [(question, reference.encode(question)) for question in questions]
    cases += [decoding_case(reference, encoded["ids"]) for _, encoded in cases]
    texts = {name: json.dumps(value, ensure_ascii=False) for name, value in files.items()}
    return {"name": case.name, "copies": case.copies, "files": texts, "cases": cases}


def main() -> None:
    lines = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            row = answer(case, Path(folder))
        lines.append(json.dumps(row, ensure_ascii=False, separators=(",", ":")))
    text = "[" + ",\n".join(lines) + "]\n"
    FIXTURES.with_name("tokenizer_folders.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
