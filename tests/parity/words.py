"""Answers requests for words and spans with transformers, one row and one window at a time.

Windows are the tokenizers library's overflow, and entities are the pipeline's. The rest is each
definition written out: a pass for every masked token, a loop over every span.
"""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from tokenizers import Encoding, Tokenizer

from tests.parity.reference import Json, Reference, logits_of

LONGEST_ANSWER = 30
# A token of the input: 0 for `text` or 1 for `text_pair`, and its index there.
Place = tuple[int, int]


@dataclass
class Window:
    ids: list[int]
    type_ids: list[int]
    word_ids: list[int | None]
    places: list[Place | None]  # None for the template's tokens


def limit_of(reference: Reference) -> int:
    """RoBERTa's positions start after its padding id, and T5's are relative."""
    unused = 2 if "roberta" in reference.config.model_type else 0
    return getattr(reference.config, "max_position_embeddings", 10**6) - unused


class Row:
    """One row of a request: its texts, their tokens, and the windows that the model reads."""

    def __init__(self, reference: Reference, request: Json, index: int) -> None:
        self.reference, self.request, self.index = reference, request, index
        self.texts = [request[name][index] for name in ("text", "text_pair") if name in request]
        self.stride = request.get("stride", 0)
        self.whole = self.encode(reference.tokenizer)
        bos = getattr(reference.config, "bos_token_id", None)
        needs_bos = request.get("add_bos") and self.whole.ids[:1] != [bos]
        self.start: list[Any] = [bos] if needs_bos else []
        self.offsets = dict(zip(self.places(self.whole, 0), self.whole.offsets, strict=True))
        self.windows = list(self.cut())

    def encode(self, tokenizer: Tokenizer) -> Encoding:
        adds = self.request.get("add_special_tokens", True)
        return tokenizer.encode(*self.texts, add_special_tokens=adds)

    def places(self, encoding: Encoding, skipped: int) -> list[Place | None]:
        """`skipped` tokens of the last text came before this window."""
        counts = [0] * (len(self.texts) - 1) + [skipped]
        places: list[Place | None] = []
        for side in encoding.sequence_ids:
            places.append(None if side is None else (side, counts[side]))
            if side is not None:
                counts[side] += 1
        return places

    def cut(self) -> Iterator[Window]:
        tokenizer = Tokenizer.from_str(self.reference.tokenizer.to_str())
        strategy = "only_second" if len(self.texts) == 2 else "only_first"
        room = limit_of(self.reference) - len(self.start)
        tokenizer.enable_truncation(room, stride=self.stride, strategy=strategy)
        first, skipped = self.encode(tokenizer), 0
        for part in [first, *first.overflowing] if "stride" in self.request else [first]:
            blank = [None] * len(self.start)
            yield Window(
                self.start + part.ids,
                [0] * len(self.start) + part.type_ids,
                [*blank, *part.word_ids],
                [*blank, *self.places(part, skipped)],
            )
            skipped += part.sequence_ids.count(len(self.texts) - 1) - self.stride

    def logits(self, window: Window, rows: list[list[int]]) -> torch.Tensor:
        """(rows, T, n), for rows that stand in the window's place."""
        request: Json = {"tokens": rows, "return": []}
        if self.reference.config.model_type in ("bert", "electra"):
            request["token_type_ids"] = [window.type_ids] * len(rows)
        inputs = self.reference.inputs(request)
        return logits_of(self.reference.watch(inputs, self.request.get("edits", []), [])[0])

    def span(self, side: int, start: int, end: int) -> Json:
        text = self.texts[side]
        encoding, size = {"byte": ("utf-8", 1), "utf16": ("utf-16-le", 2)}.get(
            self.request.get("offset_unit", ""), ("utf-32-le", 4)
        )
        offsets = [len(text[:at].encode(encoding)) // size for at in (start, end)]
        return {"text": text[start:end], "offsets": offsets}


def next_token_logprobs(row: Row) -> dict[Place, float | None]:
    found: dict[Place, float | None] = {}
    for window in row.windows:
        logprobs = row.logits(window, [window.ids])[0].log_softmax(dim=-1)
        for at, place in enumerate(window.places):
            if place and found.get(place) is None:
                found[place] = logprobs[at - 1, window.ids[at]].item() if at else None
    return found


def pseudo_logprobs(row: Row) -> dict[Place, float | None]:
    """Kauf and Ivanova's PLL-word-l2r, each token in the window where it is furthest from a cut."""
    found: dict[Place, float | None] = {}
    for number, window in enumerate(row.windows):
        own = {at: place for at, place in enumerate(window.places) if place}
        last = [at for at, place in own.items() if place[0] == len(row.texts) - 1]
        for at in last[row.stride // 2 :] if number else own:
            word = own[at][0], window.word_ids[at]
            ids = list(window.ids)
            for later in own:
                if later >= at and (own[later][0], window.word_ids[later]) == word:
                    ids[later] = row.reference.auto.mask_token_id
            logits = row.logits(window, [ids])[0, at]
            found[own[at]] = logits.log_softmax(dim=-1)[window.ids[at]].item()
    return found


def sum_by_word(text: str, tokens: list[tuple[Any, float | None]]) -> Iterator[tuple[Any, ...]]:
    """Each word's start, end and sum, from each token's offsets and log-probability."""
    words = [match.span() for match in re.finditer(r"\S+", text)]
    groups: list[tuple[int, int, list[float | None]]] = []
    for (start, end), logprob in tokens:
        ahead = [word for word in words if word[1] > start]
        if not ahead:
            break
        touched = [word for word in ahead if word[0] < end] or ahead[:1]
        first, terms = touched[0][0], [logprob]
        if groups and first < groups[-1][1]:
            first, _, earlier = groups.pop()
            terms += earlier
        groups.append((first, touched[-1][1], terms))
    for start, end, terms in groups:
        known = [term for term in terms if term is not None]
        yield start, end, sum(known) if known == terms else None


def word_logprobs(row: Row) -> list[Json]:
    if row.reference.has_two_stacks:
        return target_logprobs(row)
    found = (next_token_logprobs if row.reference.is_decoder_only else pseudo_logprobs)(row)
    words = []
    for side, text in enumerate(row.texts):
        tokens = [(row.offsets[place], found[place]) for place in sorted(found) if place[0] == side]
        for start, end, logprob in sum_by_word(text, tokens):
            word = row.span(side, start, end) | {"logprob": logprob}
            words.append(word | ({"in_pair": True} if side else {}))
    return words


def target_logprobs(row: Row) -> list[Json]:
    text = row.request["target_text"][row.index]
    target = row.reference.tokenizer.encode(text)
    request = {"tokens": [row.windows[0].ids], "labels": [target.ids], "return": ["logprobs"]}
    results = row.reference.run(request | {"edits": row.request.get("edits", [])})
    each = zip(target.offsets, results["logprobs"][0].tolist(), target.sequence_ids, strict=True)
    tokens = [(offsets, logprob) for offsets, logprob, side in each if side is not None]
    return [
        {"text": text[start:end], "offsets": [start, end], "logprob": logprob}
        for start, end, logprob in sum_by_word(text, tokens)
    ]


def stripped(text: str, start: int, end: int) -> tuple[int, int]:
    """A range, less the white space at its ends."""
    start = end - len(text[start:end].lstrip())
    return start, start + len(text[start:end].rstrip())


def entities(row: Row) -> list[Json]:
    tokenizer, text = row.reference.auto, row.texts[0]
    tokenizer.model_max_length = limit_of(row.reference)
    options = {"stride": row.stride} if "stride" in row.request else {}
    tagger = transformers.pipeline(
        "token-classification",
        model=row.reference.model,
        tokenizer=tokenizer,
        aggregation_strategy="first",
        device="cpu",
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Tokenizer does not support real words")
        found = tagger(text, **options)
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()

    return [
        {"label": entity["entity_group"], "score": float(entity["score"])}
        | row.span(0, *stripped(text, entity["start"], entity["end"]))
        for entity in found
    ]


def answers(row: Row) -> list[Json]:
    best: dict[tuple[int, int], float] = {}
    for window in row.windows:
        passage = {at: place for at, place in enumerate(window.places) if place and place[0] == 1}
        counted = [*passage] + [0] * (window.places[0] is None)
        odds = row.logits(window, [window.ids])[0, counted].softmax(dim=0).tolist()
        offsets = [row.offsets[place] for place in passage.values()]
        for first, (start, _) in enumerate(offsets):
            for last in range(first, min(first + LONGEST_ANSWER, len(offsets))):
                span = stripped(row.texts[1], start, offsets[last][1])
                if span[0] < span[1]:
                    best[span] = max(best.get(span, 0), odds[first][0] * odds[last][1])
    ranked = sorted(best, key=lambda span: -best[span])[: row.request.get("top_k", 5)]
    return [row.span(1, *span) | {"score": best[span]} for span in ranked]


def answer(reference: Reference, request: Json) -> Json:
    """The reply to POST /v1/forward. Texts must come as lists."""
    rows = [Row(reference, request, index) for index in range(len(request["text"]))]
    makers = {"word_logprobs": word_logprobs, "entities": entities, "answers": answers}
    reply: Json = {name: [makers[name](row) for row in rows] for name in request["return"]}
    return reply | ({"windows": [len(row.windows) for row in rows]} if "stride" in request else {})


def membership(tokenizer: Tokenizer, text: str) -> tuple[torch.Tensor, list[str]]:
    """(tokens, words), with a 1 where the token is in the word; and the words. A special token
    stands alone."""
    encoding = tokenizer.encode(text)
    words: list[str] = []
    joined = []
    for at, word in enumerate(encoding.word_ids):
        if word is None:
            words.append(encoding.tokens[at])
        elif word not in encoding.word_ids[:at]:
            words.append(text[slice(*encoding.word_to_chars(word))].strip())
        joined.append(len(words) - 1)
    return torch.eye(len(words))[joined], words


def alignment(reference: Reference, source: str, target: str) -> Json:
    """Cross-attention (L,1,H,target words,source words). Given `labels`, transformers' row i is the
    query that predicts label i, so the rows merge as the labels do."""
    keys, words = membership(reference.tokenizer, source)
    queries, target_words = membership(reference.tokenizer, target)
    request = {"text": [source], "target_text": [target], "return": ["cross_attention"]}
    weights = reference.forward(request)["cross_attention"]
    merged = (queries / queries.sum(dim=0)).T @ weights @ keys
    return {"words": [words], "target_words": [target_words], "cross_attention": merged}
