"""Writes tests/fixtures/tokenizers: tiny tokenizers of each kind, and the references' answers."""

import io
import json
import struct
import tempfile
import unicodedata
from collections.abc import Callable
from functools import partial
from pathlib import Path

import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, models, trainers
from tokenizers import decoders as dec
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from tokenizers import processors as post

from tests.tokenizers.reference import (
    FIXTURES,
    Json,
    Marian,
    decoding_case,
    load_reference,
    random_cases,
)
from tests.tokenizers.texts import SENTENCES

CORPUS = [*SENTENCES, *SENTENCES[:2], unicodedata.normalize("NFD", SENTENCES[3]), "aaaa aaa aa"]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# Real normalisation rules take 240 KB. These few shrink, grow, delete and overlap as those do.
RULES = {
    **dict.fromkeys("\t\n\r\xa0\u3000\u200b▁", " "),
    **dict.fromkeys("\x01\x0b\x7f", ""),
    **{c: unicodedata.normalize("NFKC", c) for c in "ﬁ½²™…´ﷺ㈜Ａ①ﾊ𝒜"},
    **{unicodedata.normalize("NFD", c): c for c in "éüà고안"},
    "ﾊﾟ": "パ",
}
LLAMA_TRAINING = {
    "model_type": "bpe",
    "byte_fallback": True,
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
}
TEXTS = [
    "",
    "It's  the café\0, 2017!\r\n",
    "고양이가 안녕",
    unicodedata.normalize("NFD", "고양이 café"),
    "猫坐在 🙂👍🏽𠀋",
    "\x01 İﬁ½\u3000a\u0301\u0323´\x01  ",
]


def write_json(path: Path, value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    path.write_text(text + "\n", encoding="utf-8")


def train_sentencepiece(sentences: list[str], size: int, **options: object) -> bytes:
    model = io.BytesIO()
    rules = Path(tempfile.gettempdir(), "attnd-rules.tsv")  # the model keeps this name
    rows = ([" ".join(f"{ord(c):X}" for c in text) for text in rule] for rule in RULES.items())
    rules.write_text("".join("\t".join(row) + "\n" for row in rows))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences * 3),
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
        **({} if "normalization_rule_name" in options else {"normalization_rule_tsv": str(rules)}),
        **options,
    )
    rules.unlink()
    return model.getvalue()


def charsmap_of(model: bytes) -> bytes:
    """The bytes of the field that follows the normalizer's name in a SentencePiece model."""
    at = model.rindex(b"user_defined\x12") + len(b"user_defined\x12")
    low, high = struct.unpack_from("BB", model, at)
    return model[at + 2 :][: (low & 0x7F) | high << 7]


def build(model: object, trainer: object = None, **stages: object) -> Tokenizer:
    tokenizer = Tokenizer(model)
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    if trainer:
        tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def bpe_trainer(size: int, special: list[str], **more: object) -> object:
    return trainers.BpeTrainer(vocab_size=size, special_tokens=special, show_progress=False, **more)


def byte_trainer(special: list[str]) -> object:
    return bpe_trainer(330, special, initial_alphabet=pre.ByteLevel.alphabet())


def template(tokenizer: Tokenizer, single: str, pair: str) -> object:
    names = {part.split(":")[0] for part in pair.split() if not part.startswith("$")}
    ids = [(name, tokenizer.token_to_id(name)) for name in sorted(names)]
    return post.TemplateProcessing(single, pair, ids)


def bert(lowercase: bool = True) -> Tokenizer:
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    return build(
        models.WordPiece(unk_token="[UNK]"),
        trainers.WordPieceTrainer(vocab_size=380, special_tokens=special, show_progress=False),
        normalizer=norm.BertNormalizer(lowercase=lowercase),
        pre_tokenizer=pre.BertPreTokenizer(),
        post_processor=post.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
        decoder=dec.WordPiece(),
    )


def roberta() -> Tokenizer:
    tokenizer = build(
        models.BPE(),
        byte_trainer(["<s>", "<pad>", "</s>", "<unk>", "<mask>"]),
        pre_tokenizer=pre.ByteLevel(add_prefix_space=True),
        post_processor=post.RobertaProcessing(("</s>", 2), ("<s>", 0)),
        decoder=dec.ByteLevel(),
    )
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, normalized=False)])
    return tokenizer


def smollm() -> Tokenizer:
    """Some bytes have no token, and are dropped."""
    return build(
        models.BPE(),
        bpe_trainer(200, ["<|im_start|>"]),
        pre_tokenizer=pre.Sequence([pre.Digits(True), pre.ByteLevel(add_prefix_space=False)]),
        post_processor=post.ByteLevel(trim_offsets=True, add_prefix_space=False),
        decoder=dec.ByteLevel(),
    )


def llama3() -> Tokenizer:
    split = pre.Split(Regex(LLAMA3_WORDS), "isolated")
    tokenizer = build(
        models.BPE(ignore_merges=True),
        byte_trainer(["<|begin|>"]),
        normalizer=norm.NFC(),
        pre_tokenizer=pre.Sequence([split, pre.ByteLevel(False, use_regex=False)]),
        decoder=dec.ByteLevel(),
    )
    begin = template(tokenizer, "<|begin|> $A", "<|begin|> $A <|begin|>:1 $B:1")
    tokenizer.post_processor = post.Sequence([post.ByteLevel(trim_offsets=False), begin])
    document = json.loads(tokenizer.to_str())
    document["model"]["vocab"]["ĠcafÃ©"] = tokenizer.get_vocab_size()  # no merge leads to it
    return Tokenizer.from_str(json.dumps(document))


def llama2() -> Tokenizer:
    tokenizer = build(
        models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True),
        bpe_trainer(500, ["<unk>", "<s>", *BYTE_TOKENS[:0xF0]]),
        normalizer=norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]),
        decoder=dec.Sequence(
            [dec.Replace("▁", " "), dec.ByteFallback(), dec.Fuse(), dec.Strip(" ", 1, 0)]
        ),
    )
    tokenizer.post_processor = template(tokenizer, "<s> $A", "<s> $A <s>:1 $B:1")
    document = json.loads(tokenizer.to_str())
    document["added_tokens"] = document["added_tokens"][:2]
    document["model"]["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]
    return Tokenizer.from_str(json.dumps(document))


def unigram(extra: list[str], **stages: object) -> Tokenizer:
    model = sentencepiece.SentencePieceProcessor(model_proto=train_sentencepiece(CORPUS, 260))
    pieces = [(model.id_to_piece(i), round(model.get_score(i), 2)) for i in range(len(model))]
    pieces += [(piece, 0.0) for piece in extra]
    tokenizer = build(models.Unigram(pieces, 0, byte_fallback=bool(extra)), **stages)
    tokenizer.add_special_tokens(["<unk>", "</s>", "<extra_id_0>"])
    tokenizer.post_processor = template(tokenizer, "$A </s>", "$A </s> $B </s>")
    return tokenizer


def t5() -> Tokenizer:
    rules = norm.Precompiled(charsmap_of(train_sentencepiece(CORPUS, 260)))
    normalizer = norm.Sequence([rules, norm.Replace(Regex(" {2,}"), " ")])
    return unigram(
        [], normalizer=normalizer, pre_tokenizer=pre.Metaspace(), decoder=dec.Metaspace()
    )


def unigram_bytes() -> Tokenizer:
    return unigram(
        BYTE_TOKENS[0x80:0xF0],
        normalizer=norm.Sequence([norm.Nmt(), norm.NFKC(), norm.Strip(left=False)]),
        pre_tokenizer=pre.Metaspace(prepend_scheme="first", split=False),
        decoder=dec.Sequence([dec.ByteFallback(), dec.Metaspace(prepend_scheme="never")]),
    )


def suffix_bpe() -> Tokenizer:
    affixes = {"continuing_subword_prefix": "@@", "end_of_word_suffix": "</w>"}
    return build(
        models.BPE(unk_token="<unk>", **affixes),
        bpe_trainer(160, ["<unk>"], limit_alphabet=40, **affixes),
        normalizer=norm.Sequence([norm.NFKD(), norm.StripAccents(), norm.Lowercase()]),
        pre_tokenizer=pre.Whitespace(),
        decoder=dec.Sequence([dec.Replace(Regex("^@+"), ""), dec.BPEDecoder()]),
    )


def word_level(normalizer: object, splits: list[object]) -> Tokenizer:
    return build(
        models.WordLevel(unk_token="<unk>"),
        trainers.WordLevelTrainer(vocab_size=60, special_tokens=["<unk>"], show_progress=False),
        normalizer=normalizer,
        pre_tokenizer=pre.Sequence(splits),
    )


def added_tokens() -> Tokenizer:
    tokenizer = word_level(norm.Sequence([norm.NFD(), norm.Lowercase()]), [pre.WhitespaceSplit()])
    tokenizer.add_tokens(
        [
            AddedToken("cat", single_word=True),
            AddedToken("Café"),
            AddedToken("<l>", lstrip=True),
            AddedToken("<r>", rstrip=True, normalized=False),
            AddedToken("<r>>", normalized=False),
            AddedToken("고양", lstrip=True, rstrip=True, normalized=False),
        ]
    )
    return tokenizer


def splits() -> Tokenizer:
    return word_level(
        norm.Strip(),
        [
            pre.CharDelimiterSplit("\n"),
            pre.Split(Regex(r"[^(\s|[。、])]+"), "merged_with_previous", invert=True),
            pre.Punctuation("merged_with_next"),
            pre.Digits(),
            pre.Split("a", "contiguous"),
            pre.Split(Regex(r"(?=[\u4e00-\u9fff])|e{,2}(?<=e)|[^\w\s]$"), "removed"),
        ],
    )


def near_ties() -> Tokenizer:
    """Scores of T5's, whose last bit decides how a row of dashes is cut."""
    pieces = [("<unk>", 0.0), ("-", -5.129043102264404), ("---", -12.130167007446289)]
    tokenizer = build(models.Unigram(pieces, 0), pre_tokenizer=pre.WhitespaceSplit())
    tokenizer.add_special_tokens(["<unk>"])
    return tokenizer


def write_tokenizer_json(make: Callable[[], Tokenizer], folder: Path) -> None:
    make().save(str(folder / "tokenizer.json"), pretty=False)


def write_vocab_txt(folder: Path) -> None:
    tokenizer = bert(lowercase=False)
    tokenizer.model.save(str(folder))
    size = tokenizer.get_vocab_size()
    write_json(folder / "config.json", {"model_type": "bert"})
    settings = {"do_lower_case": False, "extra_special_tokens": ["[E1]"]}
    write_json(folder / "tokenizer_config.json", settings)
    write_json(folder / "special_tokens_map.json", {"mask_token": "[PAD]"})
    write_json(folder / "added_tokens.json", {"wunderbar": size + 1, "[E1]": size})


def write_vocab_json(folder: Path) -> None:
    roberta().model.save(str(folder))
    mask = {"content": "<mask>", "lstrip": True, "normalized": False, "special": True}
    write_json(folder / "config.json", {"model_type": "roberta"})
    write_json(folder / "tokenizer_config.json", {"added_tokens_decoder": {"4": mask}})


def write_marian(folder: Path) -> None:
    pieces = {">>fr<<"}
    for name, sentences in ("source", CORPUS[::2]), ("target", CORPUS[1::2]):
        (folder / f"{name}.spm").write_bytes(proto := train_sentencepiece(sentences, 220))
        model = sentencepiece.SentencePieceProcessor(model_proto=proto)
        pieces |= {model.id_to_piece(i) for i in range(3, len(model)) if i % 20}
    tokens = ["</s>", "<unk>", *sorted(pieces), "<pad>"]
    write_json(folder / "vocab.json", {token: i for i, token in enumerate(tokens)})
    write_json(folder / "config.json", {"model_type": "marian"})


def write_spiece(folder: Path) -> None:
    model = train_sentencepiece(CORPUS, 260, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    (folder / "spiece.model").write_bytes(model)
    write_json(folder / "config.json", {"model_type": "t5"})
    write_json(folder / "tokenizer_config.json", {"extra_ids": 4})


def write_llama_model(folder: Path) -> None:
    (folder / "tokenizer.model").write_bytes(train_sentencepiece(CORPUS, 500, **LLAMA_TRAINING))
    write_json(folder / "config.json", {"model_type": "llama"})
    settings = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
    write_json(folder / "tokenizer_config.json", settings)


MAKERS: list[Callable[[], Tokenizer]] = [
    *(bert, roberta, smollm, llama2, llama3, t5),
    *(unigram_bytes, suffix_bpe, added_tokens, splits, near_ties),
]
WRITERS: dict[str, Callable[[Path], None]] = {
    **{make.__name__: partial(write_tokenizer_json, make) for make in MAKERS},
    "vocab_txt": write_vocab_txt,
    "vocab_json": write_vocab_json,
    "marian": write_marian,
    "spiece": write_spiece,
    "llama_model": write_llama_model,
}


def write_cases(folder: Path) -> None:
    reference = load_reference(folder)
    last = reference.added[-1]
    questions: list[Json] = [{"text": text} for text in TEXTS]
    questions += [
        {"text": "".join(f"a{token} {token}\u3000" for token in reference.added[-6:])[:80]},
        {"text": f"the cat {last}", "pair": "Das Haus ist", "max_tokens": 9},
    ]
    if isinstance(reference, Marian):
        questions[-1] = {"text": f">>fr<< the cat {last}", "pair": "Das Haus", "target": True}
    if folder.name == "near_ties":
        questions = [{"text": "-" * n} for n in (0, 7, 13, 19, 25, 31, 37, 52)]
    cases = [(question, reference.encode(question)) for question in questions]
    cases += [decoding_case(reference, answer["ids"]) for _, answer in cases[1:]]
    cases += random_cases(reference, seed=2, count=5, max_words=4)
    lines = (json.dumps(case, ensure_ascii=False, separators=(",", ":")) for case in cases)
    (folder / "cases.json").write_text("[" + ",\n".join(lines) + "]\n", encoding="utf-8")


def main() -> None:
    """Trainers break ties at random, so only a missing tokenizer is made; answers always are."""
    for name, write in WRITERS.items():
        folder = FIXTURES / name
        if not folder.exists():
            folder.mkdir(parents=True)
            write(folder)
        write_cases(folder)


if __name__ == "__main__":
    main()
