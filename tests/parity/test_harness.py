"""lm-evaluation-harness, unchanged, scores GPT-2 the same through attnd as through transformers."""

import json

import datasets
import pytest
from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager

from tests.parity.server import download, serving

MODEL = "openai-community/gpt2"
WINDOW = 48  # short, so that a text takes several

QUESTIONS = [
    {"question": question, "choices": choices, "answer": 0}
    for question, *choices in [
        ("The capital of France is", "Paris", "a kind of cheese", "London"),
        ("One, two, three, four,", "five", "nine", "and so on, up to twenty"),
        ("The President of the United", "States", "Kingdom", "Nations"),
        ("A café sells", "crème brûlée", "tractors", "寿司"),
        ("She opened the door and", "walked in", "ate the handle", "<|endoftext|>"),
    ]
]
TEXTS = [
    {"text": "The ferry leaves at seven, unless the river is high."},
    {
        "text": " ".join(
            f"On day {day} the naïve gardener planted {day * 3} beans." for day in range(9)
        )
    },
]
TASKS = {
    "choices": (
        QUESTIONS,
        {
            "output_type": "multiple_choice",
            "doc_to_text": "question",
            "doc_to_choice": "choices",
            "doc_to_target": "answer",
            "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
        },
    ),
    "texts": (
        TEXTS,
        {
            "output_type": "loglikelihood_rolling",
            "doc_to_text": "",
            "doc_to_target": "text",
            "metric_list": [{"metric": "word_perplexity"}, {"metric": "bits_per_byte"}],
        },
    ),
    "answers": (
        QUESTIONS[:3],
        {
            "output_type": "generate_until",
            "doc_to_text": "question",
            "doc_to_target": " {{choices[answer]}}",
            "generation_kwargs": {"until": [",", "."], "max_gen_toks": 8, "do_sample": False},
            "metric_list": [{"metric": "exact_match"}],
        },
    ),
}


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # it would report each load to a server
    folder = tmp_path_factory.mktemp("tasks")
    for name, (documents, settings) in TASKS.items():
        file = folder / f"{name}.jsonl"
        file.write_text("".join(json.dumps(document) + "\n" for document in documents))
        source = {"data_files": {"test": str(file)}, "cache_dir": str(folder / "cache")}
        task = {
            "task": name,
            "dataset_path": "json",
            "dataset_kwargs": source,
            "test_split": "test",
        }
        (folder / f"{name}.yaml").write_text(json.dumps(task | settings))

    def run(back_end, **arguments):
        return simple_evaluate(
            back_end,
            arguments,
            tasks=list(TASKS),
            task_manager=TaskManager(include_path=str(folder), include_defaults=False),
            batch_size=4,
            device="cpu",
            bootstrap_iters=0,
        )

    return run


@pytest.fixture(scope="module")
def runs(evaluate):
    """The harness's results through attnd, and through transformers."""
    folder = download(MODEL)
    with serving("--model", f"{MODEL}={folder}") as server:
        ours = evaluate(
            "local-completions",
            model=MODEL,
            base_url=f"http://127.0.0.1:{server.port}/v1/completions",
            tokenizer=str(folder),
            tokenizer_backend="huggingface",
            max_length=WINDOW + 2,  # this back end keeps two tokens in hand
        )
    return ours, evaluate("hf", pretrained=str(folder), dtype="float32", max_length=WINDOW)


def responses(run, task):
    return [each for sample in run["samples"][task] for each in sample["filtered_resps"]]


def test_each_choice_has_the_same_likelihood_and_is_greedy_or_not(runs):
    (our_scores, our_flags), (scores, flags) = (
        zip(*responses(run, "choices"), strict=True) for run in runs
    )
    assert our_scores == pytest.approx(scores, abs=1e-3)
    assert our_flags == flags
    assert set(flags) == {True, False}


def test_each_text_has_the_same_likelihood(runs):
    ours, theirs = (responses(run, "texts") for run in runs)
    assert ours == pytest.approx(theirs, rel=1e-5)


def test_the_generated_answers_are_the_same(runs):
    ours, theirs = (responses(run, "answers") for run in runs)
    assert ours == theirs
    assert any(theirs)


@pytest.mark.parametrize("task", TASKS)
def test_the_metrics_agree(runs, task):
    ours, theirs = (run["results"][task] for run in runs)
    for metric in TASKS[task][1]["metric_list"]:
        key = f"{metric['metric']},none"
        assert ours[key] == pytest.approx(theirs[key], rel=1e-4)
