"""Training against PyTorch: the same model, examples, recipe and cores."""

import csv
import json
import random
import subprocess
import tempfile
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tests.bench.timing import Effort, heading, interleave, ratio, row, seconds
from tests.parity.learner import Batch, Example, Learner, make_batch
from tests.parity.server import PROGRAM
from tests.parity.twin import TINY, Json

SPECIALS = ["<pad>", "<s>", "</s>", "<unk>"]
EOS = SPECIALS.index("</s>")
BATCH_TOKENS = 2048
SHARED = {"architecture": "encoder-decoder", "heads": 4, "norm": "pre", "final_norm": True}
SHARED |= {"scale_embeddings": True, "tie_embeddings": True, "dropout": 0.3, "vocab_size": 10000}
MODELS: dict[str, Json] = {
    "4+4 layers, width 128": {"layers": 4, "decoder_layers": 4, "d_model": 128, "d_ff": 256},
    "3+3 layers, width 256": {"layers": 3, "decoder_layers": 3, "d_model": 256, "d_ff": 1024},
}


def draw_examples(count: int, vocab_size: int) -> list[Example]:
    """Pairs about as long as Multi30k's: 15 tokens, give or take 5."""
    rng = random.Random(0)

    def sentence(length: float) -> list[int]:
        return [*rng.choices(range(len(SPECIALS), vocab_size), k=max(round(length), 2)), EOS]

    lengths = [rng.lognormvariate(2.6, 0.3) for _ in range(count)]
    return [(sentence(length), sentence(rng.gauss(length, 2))) for length in lengths]


def write_corpus(folder: Path, examples: list[Example], vocab_size: int) -> None:
    """Each token is a word, so that attnd reads the very ids that PyTorch gets."""
    words = SPECIALS + [f"w{index}" for index in range(len(SPECIALS), vocab_size)]
    ids = {word: index for index, word in enumerate(words)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="<unk>"))
    tokenizer.add_special_tokens(SPECIALS)
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", EOS)])
    tokenizer.save(str(folder / "tokenizer"))
    for side, name in enumerate(("source", "target")):
        lines = [" ".join(words[index] for index in pair[side][:-1]) for pair in examples]
        (folder / name).write_text("\n".join(lines))
        (folder / f"validation-{name}").write_text(lines[0])


def run_attnd(folder: Path, config: Json, n_steps: int) -> tuple[float, float]:
    """The tokens and the seconds of a whole command."""
    files = ("source", "target", "validation-source", "validation-target", "tokenizer")
    flags: Json = {name: folder / name for name in files} | {"out": folder / "out"}
    flags |= {"config": json.dumps(config), "steps": n_steps, "batch-tokens": BATCH_TOKENS}
    flags |= {"checkpoint-every": 1000, "clip-norm": 0}
    command = [PROGRAM, "train", "--overwrite", *(f"--{k}={v}" for k, v in flags.items())]
    duration = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    with (folder / "out/log.csv").open() as log:
        return sum(float(record["tokens"]) for record in csv.DictReader(log)), duration


def time_attnd(folder: Path, config: Json, n_steps: int) -> float:
    """Tokens a second over the steps alone: a run of one step is taken off."""
    first_tokens, first_seconds = run_attnd(folder, config, 1)
    all_tokens, all_seconds = run_attnd(folder, config, n_steps + 1)
    return (all_tokens - first_tokens) / (all_seconds - first_seconds)


def batch_by_length(examples: list[Example]) -> list[Batch]:
    """Sorted, so that PyTorch computes as little padding as it can."""
    groups: list[list[Example]] = [[]]
    for example in sorted(examples, key=lambda pair: (len(pair[1]), len(pair[0]))):
        if (len(groups[-1]) + 1) * len(example[1]) > BATCH_TOKENS:
            groups.append([])
        groups[-1].append(example)
    return [make_batch(group) for group in groups]


def time_pytorch(config: Json, examples: list[Example]) -> float:
    """Tokens a second over the steps alone, after one to warm up."""
    model, batches = Learner(TINY | config), batch_by_length(examples)
    model.embedding.weight.data /= config["d_model"] ** 0.5
    optimizer = model.optimizer(lr=1e-4, fused=True)

    def learn(some: list[Batch]) -> None:
        for batch in some:
            optimizer.zero_grad()
            torch.autograd.backward(model.loss(batch, label_smoothing=0.1))
            optimizer.step()

    learn(batches[:1])
    n_tokens = sum(len(source) + len(target) for source, target in examples)
    return n_tokens / seconds(lambda: learn(batches))


def compare(config: Json, effort: Effort) -> dict[str, float]:
    n_steps = 2 if effort.is_quick else 3072 // config["d_model"]
    examples = draw_examples(n_steps * BATCH_TOKENS // 15, config["vocab_size"])
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(Path(folder), examples, config["vocab_size"])
        measures = {
            "attnd": lambda: time_attnd(Path(folder), config, n_steps),
            "pytorch": lambda: time_pytorch(config, examples),
        }
        return interleave(measures, effort.for_long_work().rounds)


def training(effort: Effort) -> None:
    """tokens a second in training, against PyTorch"""
    heading("Tokens a second in training", "Model", "attnd", "PyTorch", "Ratio")
    for name, sizes in MODELS.items():
        rates = compare(SHARED | sizes, effort)
        ours, theirs = rates["attnd"], rates["pytorch"]
        row(name, f"{ours:,.0f}", f"{theirs:,.0f}", ratio(ours / theirs))
