"""Answers attnd's requests with transformers: eager attention, and one row at a time where
rows differ in length."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer

from tests.parity import hooks

Json = dict[str, Any]
Tensors = dict[str, torch.Tensor]

IGNORED_LABEL = -100
PER_ROW_FIELDS = ("tokens", "token_type_ids", "target_tokens", "labels")
# Results with a leading layer axis, and the point that each gathers from every layer.
PER_LAYER = {
    "attention": "layers.*.attn.pattern",
    "decoder_attention": "decoder.layers.*.attn.pattern",
    "cross_attention": "decoder.layers.*.cross.pattern",
    "hidden_states": "layers.*.resid_post",
    "decoder_hidden_states": "decoder.layers.*.resid_post",
}
DECODER_TYPES = ["gpt2", "gpt_neo", "gpt_neox", "opt", "llama", "mistral", "qwen2", "qwen3"]
DECODER_TYPES += ["gemma2", "gemma3_text", "gemma3", "olmo2", "phi3", "smollm3"]
SOURCE_RESULTS = ("attention", "hidden_states", "encoder_output")

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def load_model(folder: Path, **options: Any) -> Any:
    # A sentence-transformers checkpoint may name a head that it does not store.
    bare = (folder / "modules.json").exists()
    name = "AutoModel" if bare else transformers.AutoConfig.from_pretrained(folder).architectures[0]
    model, report = getattr(transformers, name).from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, **options
    )
    if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
        raise ValueError(f"transformers would fill {missing} of {folder} with random numbers")
    return model.eval()


def join_rows(rows: list[torch.Tensor], axis: int, fill: float) -> torch.Tensor:
    """Batches of one row, padded to the largest and joined along their batch axis."""
    shape = torch.tensor([row.shape for row in rows]).amax(dim=0).tolist()
    padded = [torch.full(shape, fill) for _ in rows]
    for target, row in zip(padded, rows, strict=True):
        target[tuple(map(slice, row.shape))] = row
    return torch.cat(padded, dim=axis)


def rank(logits: torch.Tensor, count: int, classes: dict[int, str]) -> Any:
    """The likeliest ids along the last axis, as nested lists of predictions."""
    if logits.dim() > 1:
        return [rank(row, count, classes) for row in logits]
    best = logits.softmax(dim=-1).topk(min(count, len(logits)))
    return [
        {"id": int(i), "prob": float(p)} | ({"label": classes[int(i)]} if classes else {})
        for p, i in zip(*best, strict=True)
    ]


def select(name: str, tensor: torch.Tensor, chosen: Json) -> torch.Tensor:
    if "layers" in chosen and (name in PER_LAYER or name == "logit_lens"):
        layers = tensor[1:] if name.endswith("hidden_states") else tensor
        tensor = layers[chosen["layers"]]
    has_heads = name.endswith("attention") or ("." in name and tensor.dim() == 4)
    if "heads" in chosen and has_heads:
        tensor = tensor[..., chosen["heads"], :, :]
    if "positions" in chosen and tensor.dim() > 2:
        tensor = tensor[..., chosen["positions"], :]
    return tensor


class Reference:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.model = load_model(folder, attn_implementation="eager")
        self.config = self.model.config
        self.has_two_stacks = self.config.is_encoder_decoder
        if self.config.model_type == "marian":  # Beam search would take the encoder's size.
            self.config.vocab_size = self.config.decoder_vocab_size
        looks_ahead = getattr(self.config, "use_bidirectional_attention", False)
        self.is_decoder_only = self.config.model_type in DECODER_TYPES and not looks_ahead
        is_classifier = type(self.model).__name__.endswith("Classification")
        self.classes = self.config.id2label if is_classifier else {}

    @cached_property
    def auto(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self.folder)

    @cached_property
    def tokenizer(self) -> Any:
        file = self.folder / "tokenizer.json"
        # transformers 5 drops SmolLM's split at every digit, with which the model was trained.
        is_smollm = file.exists() and '"individual_digits"' in file.read_text(encoding="utf-8")
        tokenizer = Tokenizer.from_file(str(file)) if is_smollm else self.auto.backend_tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    @cached_property
    def pooling(self) -> list[Any]:
        """The steps that sentence-transformers runs after the model."""
        from sentence_transformers import SentenceTransformer  # Slow to import, and rarely needed.

        return list(SentenceTransformer(str(self.folder), device="cpu"))[1:]

    def tokenize(self, request: Json) -> Json:
        """The same request with ids in place of text. Texts must come as lists."""
        request = dict(request)
        if "text" in request:
            texts = request["text"]
            pairs = zip(texts, request.get("text_pair", [None] * len(texts)), strict=True)
            encodings = [self.tokenizer.encode(*pair) for pair in pairs]
            request["tokens"] = [encoding.ids for encoding in encodings]
            if self.config.model_type in ("bert", "electra"):
                request["token_type_ids"] = [encoding.type_ids for encoding in encodings]
        if "target_text" in request:
            request["labels"] = [self.tokenizer.encode(text).ids for text in request["target_text"]]
        return request

    def forward(self, request: Json) -> Json:
        """The reply to POST /v1/forward, with tensors as tensors and NaN for a null logprob."""
        request = self.tokenize(request)
        results = self.run_rows(request)
        reply: Json = {"tokens": request["tokens"]} if len(request["tokens"]) == 1 else {}
        for name, tensor in results.items():
            is_point = name not in request["return"]
            of_source = not name.startswith("decoder.") if is_point else name in SOURCE_RESULTS
            field = "target_select" if self.has_two_stacks and not of_source else "select"
            value = select(name, tensor, request.get(field, {}))
            if is_point:
                reply.setdefault("activations", {})[name] = value
            elif name in ("predictions", "logit_lens"):
                reply[name] = rank(value, request.get("top_k", 5), self.classes)
            else:
                reply[name] = value[value.isfinite()].mean() if name == "loss" else value
        return reply

    @contextmanager
    def in_float64(self) -> Iterator[None]:
        self.model.double()
        try:
            yield
        finally:
            self.model.float()

    def run_rows(self, request: Json) -> Tensors:
        fields = [field for field in PER_ROW_FIELDS if field in request]
        if all(len({torch.tensor(row).shape for row in request[f]}) == 1 for f in fields):
            return self.run(request)
        rows = [
            self.run(request | {field: [request[field][index]] for field in fields})
            for index in range(len(request["tokens"]))
        ]
        return {
            name: join_rows(
                [row[name] for row in rows],
                axis=1 if name in PER_LAYER or name == "logit_lens" else 0,
                fill=torch.nan if name in ("loss", "logprobs") else 0.0,
            )
            for name in rows[0]
        }

    def inputs(self, request: Json) -> Tensors:
        names = {"tokens": "input_ids", "target_tokens": "decoder_input_ids"}
        fields = (*PER_ROW_FIELDS, "attention_mask", "position_ids")
        inputs = {names.get(f, f): torch.tensor(request[f]) for f in fields if f in request}
        mask = inputs.setdefault("attention_mask", torch.ones_like(inputs["input_ids"]))
        if self.is_decoder_only:
            from_first = torch.arange(mask.shape[1]) - mask.argmax(dim=1, keepdim=True)
            inputs.setdefault("position_ids", from_first.clamp(min=0))
        if self.is_decoder_only and {"loss", "logprobs"} & set(request["return"]):
            labels = inputs.get("labels", inputs["input_ids"].masked_fill(mask == 0, IGNORED_LABEL))
            inputs["labels"] = labels.masked_fill(mask.roll(1, dims=1) == 0, IGNORED_LABEL)
        has_target = "labels" in inputs or "decoder_input_ids" in inputs
        if self.has_two_stacks and not has_target and self.config.model_type != "bart":
            start = self.model.generation_config.decoder_start_token_id
            inputs["decoder_input_ids"] = torch.full((len(mask), 1), start)
        return inputs

    def forget_lengths(self) -> None:
        """Dynamic rotary scaling keeps the frequencies of the longest input so far."""
        for module in self.model.modules():
            if getattr(module, "rope_type", None) == "dynamic":
                module.inv_freq = module.original_inv_freq
                module.max_seq_len_cached = module.original_max_seq_len

    def watch(self, inputs: Tensors, edits: list[Json], keep: list[str]) -> tuple[Any, Tensors]:
        """One pass: transformers' result, and the points that match a name in `keep`."""
        self.forget_lengths()
        with hooks.watching(self.model, edits, keep) as seen:
            outputs = self.model(**inputs, use_cache=False)
        # Some points, such as positions, are looked up once for the whole batch.
        n_rows = len(inputs["input_ids"])
        return outputs, {name: t.expand(n_rows, *t.shape[1:]) for name, t in seen.items()}

    def run(self, request: Json) -> Tensors:
        """Results and activations for rows of one length. "loss" is still one number a label."""
        inputs, asked = self.inputs(request), request.get("activations", [])
        last = "decoder." if self.has_two_stacks else ""
        keep = [*asked, "output", f"{last}output", f"{last}layers.*.resid_post"]
        keep += ["layers.0.resid_pre", "decoder.layers.0.resid_pre"]
        keep += [PER_LAYER[name] for name in request["return"] if name in PER_LAYER]
        outputs, seen = self.watch(inputs, request.get("edits", []), keep)

        def layers(pattern: str) -> list[torch.Tensor]:
            return [tensor for name, tensor in seen.items() if hooks.matches(pattern, name)]

        def per_layer(name: str) -> torch.Tensor:
            point = PER_LAYER[name]
            first = layers(point.replace("*.resid_post", "0.resid_pre")) if "resid" in point else []
            return torch.stack(first + layers(point))

        makers = {
            "output": lambda: seen[f"{last}output"],
            "encoder_output": lambda: seen["output"],
            "logits": lambda: logits_of(outputs),
            "predictions": lambda: logits_of(outputs),
            "logprobs": lambda: self.logprobs(outputs, inputs["labels"]),
            "loss": lambda: -self.logprobs(outputs, inputs["labels"]),
            "pooled": lambda: self.pool(seen["output"], inputs["attention_mask"]),
            "logit_lens": lambda: self.lens(inputs, last, layers(f"{last}layers.*.resid_post")),
        }
        results = {n: per_layer(n) if n in PER_LAYER else makers[n]() for n in request["return"]}
        return results | {n: t for n, t in seen.items() if any(hooks.matches(a, n) for a in asked)}

    def logprobs(self, outputs: Any, labels: torch.Tensor) -> torch.Tensor:
        logits, counted = outputs.logits, labels != IGNORED_LABEL
        if self.is_decoder_only:
            logits = logits.roll(1, dims=1)
            counted[:, 0] = False
        picked = logits.log_softmax(dim=-1).gather(-1, labels.clamp(min=0)[..., None])[..., 0]
        # Shows that the labels were read as transformers reads them.
        torch.testing.assert_close(
            -picked[counted].mean().item(), outputs.loss.item(), atol=1e-4, rtol=0
        )
        return picked.masked_fill(~counted, torch.nan)

    def pool(self, output: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        if not (self.folder / "modules.json").exists():
            return (output * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        features = {"token_embeddings": output, "attention_mask": mask}
        for step in self.pooling:
            features = step(features)
        return features["sentence_embedding"].detach()

    def lens(self, inputs: Tensors, stack: str, states: list[torch.Tensor]) -> torch.Tensor:
        """Puts each layer's output in place of the last's, so the model applies its own head."""
        at = f"{stack}layers.{len(states) - 1}.resid_post"
        edits = [{"at": at, "op": "set", "value": state.tolist()} for state in states]
        return torch.stack([self.watch(inputs, [edit], [])[0].logits for edit in edits])

    def generate(self, request: Json) -> Json:
        """The reply to a greedy or beam POST /v1/generate."""
        rows = self.tokenize(request)["tokens"]
        return {"results": [self.generate_row(row, request) for row in rows]}

    def generate_row(self, prompt: list[int], request: Json) -> Json:
        settings = {"max_new_tokens": request["max_new_tokens"], "num_beams": request["beams"]}
        if request["beams"] > 1:
            settings["length_penalty"] = float(request["length_penalty"])
        # Phi-3 means to read a row again when it outgrows its first frequencies. transformers 5.17
        # drops the cache there, but passes on only the newest token, and so loses the prompt.
        settings["use_cache"] = self.config.model_type != "phi3"

        ids = torch.tensor([prompt])
        self.forget_lengths()
        with hooks.watching(self.model, request.get("edits", []), []):
            whole = self.model.generate(
                ids, attention_mask=torch.ones_like(ids), do_sample=False, **settings
            )[0].tolist()
        new = whole[1 if self.has_two_stacks else len(prompt) :]
        ends = self.model.generation_config.eos_token_id
        ended = new[-1] in (ends if isinstance(ends, list) else [ends])
        result = {"tokens": new, "finish_reason": "eos" if ended else "length"}
        if "text" in request:
            result["text"] = self.auto.decode(new, skip_special_tokens=True)
        return result | self.generated_attention(prompt, whole, len(new), request)

    def generated_attention(
        self, prompt: list[int], whole: list[int], n_new: int, request: Json
    ) -> Tensors:
        """The rows that produced each new token, from one uncached pass over the result."""
        names = {name: name for name in request.get("return", [])}
        if not names:
            return {}
        replay: Json = {"tokens": [whole[:-1]]}
        if self.has_two_stacks:
            replay = {"tokens": [prompt], "target_tokens": [whole[:-1]]}
            names = {n: "decoder_attention" if n == "attention" else n for n in names}
        results = self.run(
            replay | {"return": [*names.values()], "edits": request.get("edits", [])}
        )
        return {name: results[source][:, 0, :, -n_new:] for name, source in names.items()}


def logits_of(outputs: Any) -> torch.Tensor:
    if "start_logits" in outputs:
        return torch.stack([outputs.start_logits, outputs.end_logits], dim=-1)
    is_binary = type(outputs).__name__ == "ElectraForPreTrainingOutput"
    return outputs.logits[..., None] if is_binary else outputs.logits
