"""Folders of every tokenizer class, with each of transformers' settings changed in turn.

A setting is tried in three forms: saved by the installed transformers; written into
tokenizer_config.json, as earlier versions and people do; and beside the older vocabulary files,
with no tokenizer.json.
"""

import json
import shutil
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import AddedToken
from transformers import AutoTokenizer

from tests.tokenizers import make_fixtures as tiny
from tests.tokenizers.reference import Auto, Json, Marian, Reference

warnings.filterwarnings("ignore", ".*sacremoses")  # encoding does not use it

FORMS = ["saved", "written", "older"]


def token(content: str, **flags: bool) -> Json:
    return {"content": content, "normalized": False, "special": False} | flags


def write_wordpiece(folder: Path) -> None:
    tiny.bert(lowercase=False).model.save(str(folder))
    with (folder / "vocab.txt").open("a") as file:
        file.write("<s>\n</s>\n<pad>\n<mask>\n")


def write_byte_level(folder: Path) -> None:
    tokenizer = tiny.roberta()
    tokenizer.model.save(str(folder))
    vocab = tokenizer.get_vocab()
    tiny.write_json(folder / "vocab.json", vocab | {"<|endoftext|>": len(vocab)})


def write_fairseq(folder: Path) -> None:
    (folder / "sentencepiece.bpe.model").write_bytes(tiny.train_sentencepiece(tiny.CORPUS, 260))


def write_reformer(folder: Path) -> None:
    model = tiny.train_sentencepiece(tiny.CORPUS, 320, model_type="bpe")
    (folder / "spiece.model").write_bytes(model)


def write_gemma(folder: Path) -> None:
    ids = {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3}
    names = {"bos_piece": "<bos>", "eos_piece": "<eos>", "user_defined_symbols": ["<mask>", "\n"]}
    model = tiny.train_sentencepiece(tiny.CORPUS, 560, **tiny.LLAMA_TRAINING, **ids, **names)
    (folder / "tokenizer.model").write_bytes(model)


@dataclass
class Kind:
    model_type: str
    class_name: str
    write_vocabulary: Callable[[Path], None]
    own: list[Json] = field(default_factory=list)  # settings that only some classes have
    base: Json = field(default_factory=dict)  # in every one of its folders
    forms: list[str] = field(default_factory=lambda: FORMS)


WORDPIECE: list[Json] = [
    {"do_lower_case": False},
    {"strip_accents": False},
    {"do_lower_case": False, "strip_accents": True},
    {"tokenize_chinese_chars": False},
    {"cls_token": "<mask>", "sep_token": "<pad>"},
    {"do_basic_tokenize": False},
    {"never_split": ["cat"]},
]
ENDS: list[Json] = [{"add_bos_token": True}, {"add_bos_token": False}, {"add_eos_token": True}]
BYTE_LEVEL: list[Json] = [{"add_prefix_space": True}, {"trim_offsets": False}, *ENDS]
SPACES: list[Json] = [{"add_prefix_space": False}, {"legacy": False}, {"legacy": True}, *ENDS]
OPT = {"add_bos_token": True, "bos_token": "</s>", "eos_token": "</s>", "unk_token": "</s>"}
WITH_FILE = ["saved", "written"]

KINDS = [
    Kind("bert", "BertTokenizer", write_wordpiece, WORDPIECE),
    Kind("distilbert", "DistilBertTokenizer", write_wordpiece, WORDPIECE),
    Kind("electra", "ElectraTokenizer", write_wordpiece, WORDPIECE),
    Kind("mpnet", "MPNetTokenizer", write_wordpiece, WORDPIECE),
    Kind("gpt2", "GPT2Tokenizer", write_byte_level, BYTE_LEVEL),
    Kind("gpt_neo", "GPT2Tokenizer", write_byte_level),
    Kind("opt", "GPT2Tokenizer", write_byte_level, base=OPT),
    Kind("roberta", "RobertaTokenizer", write_byte_level, BYTE_LEVEL),
    Kind("bart", "BartTokenizer", write_byte_level, BYTE_LEVEL),
    Kind("gpt_neox", "GPTNeoXTokenizer", write_byte_level, BYTE_LEVEL),
    Kind("qwen2", "Qwen2Tokenizer", write_byte_level, BYTE_LEVEL),
    Kind("qwen3", "Qwen2Tokenizer", write_byte_level),
    Kind(
        "t5", "T5Tokenizer", tiny.write_spiece, [*SPACES, {"extra_ids": 3}, {"eos_token": "<pad>"}]
    ),
    Kind("mt5", "T5Tokenizer", tiny.write_spiece, base={"extra_ids": 0}),
    Kind("reformer", "ReformerTokenizer", write_reformer, SPACES),
    Kind("xlm-roberta", "XLMRobertaTokenizer", write_fairseq, SPACES),
    Kind("camembert", "CamembertTokenizer", write_fairseq, SPACES),
    Kind("llama", "LlamaTokenizer", tiny.write_llama_model, SPACES),
    Kind("gemma2", "GemmaTokenizer", write_gemma, ENDS),
    Kind("gemma3_text", "GemmaTokenizer", write_gemma, ENDS),
    Kind("mistral", "LlamaTokenizer", tiny.write_llama_model, SPACES, forms=WITH_FILE),
    Kind("phi3", "LlamaTokenizer", tiny.write_llama_model, SPACES, forms=WITH_FILE),
    Kind("olmo2", "GPT2Tokenizer", write_byte_level, BYTE_LEVEL, forms=WITH_FILE),
    Kind("smollm3", "PreTrainedTokenizerFast", write_byte_level, BYTE_LEVEL, forms=WITH_FILE),
    Kind("modernbert", "PreTrainedTokenizerFast", write_byte_level, BYTE_LEVEL, forms=WITH_FILE),
    Kind("marian", "MarianTokenizer", tiny.write_marian, forms=["saved", "older"]),
]

NEW_TOKENS = [
    token("<new>", lstrip=True, special=True),
    token("Wunderbar", normalized=True),
    token("cat", rstrip=True),
]
# In the texts of every folder, since a token that should not be one is a difference too.
MENTIONED = ["<new>", "Wunderbar", "cat", "<|new pad|>", "<image>", "<audio>", "<one>", "<two>"]
COMMON: list[Json] = [
    {},
    {"truncation_side": "left"},
    {"padding_side": "left"},
    {"model_max_length": 7},
    {"split_special_tokens": True},
    {"clean_up_tokenization_spaces": True},
    {
        "clean_up_tokenization_spaces": True,
        "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output": True,
    },
    {"model_input_names": ["input_ids", "attention_mask"]},
    {"pad_token": "<|new pad|>"},
    {"image_token": "<image>"},
    {"additional_special_tokens": ["<one>", "<two>"]},
    {"extra_special_tokens": ["<one>", "<two>"]},
    {"extra_special_tokens": {"audio_token": "<audio>"}},
    {"added_tokens_decoder": NEW_TOKENS},
    {"added_tokens_decoder": [token("cat", single_word=True)]},
    {"added_tokens.json": NEW_TOKENS},
    {"special_tokens_map.json": {"pad_token": {"content": "<|new pad|>", "rstrip": True}}},
    {"special_tokens_map.json": {"additional_special_tokens": ["<one>"], "pad_token": "<two>"}},
]


def as_trained(kind: Kind, form: str, setting: Json) -> Json:
    """Arguments that undo the departures of version 5 which docs/tokenizers.md lists."""
    arguments: Json = {}
    ends = {
        key: value for key, value in setting.items() if key in ("add_bos_token", "add_eos_token")
    }
    if kind.class_name in ("LlamaTokenizer", "GemmaTokenizer"):
        if form == "older" or (form == "written" and ends):
            arguments |= {"add_bos_token": True} | ends
        if kind.model_type == "llama" and form == "saved" and setting.get("legacy"):
            arguments |= {"legacy": True}
    if kind.class_name == "GPTNeoXTokenizer" and form == "written":
        arguments |= ends
    if kind.class_name in ("RobertaTokenizer", "BartTokenizer") and form == "older":
        arguments |= {"mask_token": AddedToken("<mask>", lstrip=True, special=True)}
    if kind.class_name == "MarianTokenizer" and setting.get("added_tokens_decoder") == NEW_TOKENS:
        arguments |= {"extra_special_tokens": ["<new>"]}
    return arguments


def dropped_tokens(kind: Kind, form: str, setting: Json, plain: Any) -> list[AddedToken]:
    """Added tokens that version 4 kept and version 5 loses, as docs/tokenizers.md lists."""
    mapped = setting.get("special_tokens_map.json", {})
    if kind.class_name == "Qwen2Tokenizer" and isinstance(mapped.get("pad_token"), dict):
        return [AddedToken(**mapped["pad_token"], special=True)]
    if form != "older" or kind.write_vocabulary in (write_wordpiece, write_byte_level):
        return []
    if "special_tokens" not in str(setting):
        return []
    # A new pad token takes the place of the old among fairseq's first ids.
    kept = [t for t in plain.added_tokens_decoder.values() if not (mapped and t.content == "<pad>")]
    return kept + [AddedToken(t, special=True) for t in mapped.get("additional_special_tokens", [])]


def update(path: Path, changes: Json) -> None:
    tiny.write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | changes)


def write_bases(kind: Kind, older: Path, newer: Path) -> None:
    older.mkdir(parents=True)
    kind.write_vocabulary(older)
    is_generic = kind.class_name == "PreTrainedTokenizerFast"
    tiny.write_json(older / "config.json", {"model_type": "llama"})  # which overrules no class
    maker = "GPT2Tokenizer" if is_generic else kind.class_name
    tiny.write_json(older / "tokenizer_config.json", {"tokenizer_class": maker} | kind.base)
    AutoTokenizer.from_pretrained(older, **as_trained(kind, "older", {})).save_pretrained(newer)
    for folder in older, newer:
        tiny.write_json(folder / "config.json", {"model_type": kind.model_type})
        update(folder / "tokenizer_config.json", {"tokenizer_class": kind.class_name})


def save_with(setting: Json, base: Path, folder: Path) -> None:
    new_tokens = setting.get("added_tokens_decoder", [])
    tokenizer = AutoTokenizer.from_pretrained(base, **({} if new_tokens else setting))
    tokenizer.add_tokens([AddedToken(**new) for new in new_tokens])
    tokenizer.save_pretrained(folder)
    shutil.copy(base / "config.json", folder)


def write_with(setting: Json, base: Path, folder: Path, known: Json, size: int) -> None:
    shutil.copytree(base, folder)
    for key, value in setting.items():
        if key == "added_tokens.json":
            update(folder / key, {new["content"]: size + i for i, new in enumerate(value)})
        elif key.endswith(".json"):
            update(folder / key, value)
        elif key == "added_tokens_decoder":
            numbered = known | {str(size + i): new for i, new in enumerate(value)}
            update(folder / "tokenizer_config.json", {key: numbered})
        else:
            update(folder / "tokenizer_config.json", {key: value})


def folders_of(kind: Kind, scratch: Path) -> Iterator[tuple[str, Json, Path, Reference]]:
    older, newer = scratch / "older", scratch / "newer"
    write_bases(kind, older, newer)
    plain = AutoTokenizer.from_pretrained(newer)
    known = {str(i): added.__getstate__() for i, added in plain.added_tokens_decoder.items()}
    for form in kind.forms:
        for i, setting in enumerate([*COMMON, *kind.own]):
            folder = scratch / f"{form}-{i}"
            if form != "saved":
                write_with(setting, older if form == "older" else newer, folder, known, len(plain))
            elif any(key.endswith(".json") for key in setting):
                continue
            else:
                save_with(setting, newer, folder)
            reference: Marian | Auto
            if kind.model_type == "marian":
                reference = Marian(folder, **as_trained(kind, form, setting))
            else:
                reference = Auto(folder, **as_trained(kind, form, setting))
                reference.auto.add_tokens(dropped_tokens(kind, form, setting, plain))
            reference.added = sorted({*reference.added, *MENTIONED})
            yield form, setting, folder, reference
