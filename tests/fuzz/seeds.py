"""Turns the fixtures into seeds for the targets that take them: seeds.py FOLDER."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

FIXTURES = Path("tests/fixtures")
TEMPLATES = FIXTURES / "chat/language.json"
# Those that request.c loads.
MODELS = [
    "bert",
    "gpt2",
    "t5",
    "llama",
    "bart-sequence",
    "sentence-mean",
    "transfo-xl-pre",
    "reformer",
    "../folders/cross-encoder",
    "../words/roberta-tagger",
    "../words/roberta-reader",
]
SETTINGS = [
    "generation_config.json",
    "adapter_config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "model.safetensors.index.json",
    "target_tokenizer.json",
]


def requests() -> Iterator[tuple[str, str]]:
    """The path and the body of each case."""
    files = [(file, "tiny") for file in sorted(FIXTURES.glob("cases/*.json"))]
    for model in MODELS:
        for name in ("cases.json", "generate.json"):
            files += [(file, model) for file in FIXTURES.glob(f"models/{model}/{name}")]
    for file, model in files:
        for case in json.loads(file.read_text()):
            body = case.get("request")
            takes_model = (
                isinstance(body, dict) and {"tokens", "text", "input", "query"} & body.keys()
            )
            if takes_model and "config" not in body and file.stem != "ops":
                body = {"model": model, **body}
            yield case["path"], case.get("raw", "") if body is None else json.dumps(body)


def all_requests() -> Iterator[tuple[str, str]]:
    """Those, and the committed seeds. An empty body stands for a GET."""
    yield from requests()
    for file in sorted(Path("tests/fuzz/seeds/request").iterdir()):
        path, body = file.read_text().split("\n", 1)
        yield path, body.strip()


def model_flags() -> list[str]:
    """What a server needs to answer them."""
    models = [f"--model={name}={FIXTURES}/models/{name}" for name in MODELS]
    return [*models, f"--chat-template={FIXTURES}/chat/plain.jinja", "--serve-weights"]


def configs() -> Iterator[tuple[str, str]]:
    for file in sorted([*FIXTURES.glob("models/*/*.json"), *FIXTURES.glob("folders/*/*.json")]):
        if file.name == "config.json":
            yield file.parent.name, file.read_text()
        elif file.name in SETTINGS:
            yield f"{file.parent.name} {file.name}", file.read_text()


def main() -> None:
    for target, seeds in (("request", requests()), ("config", configs())):
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, (line, text) in enumerate(seeds):
            (folder / f"seed-{number}").write_text(f"{line}\n{text}")
    folder = Path(sys.argv[1], "template")
    folder.mkdir(exist_ok=True)
    shutil.copy(FIXTURES / "chat/chat_template.jinja", folder)
    for number, (source, _) in enumerate(json.loads(TEMPLATES.read_text())[1:]):
        (folder / f"seed-{number}").write_text(source)
    shutil.copytree(FIXTURES / "pytorch", Path(sys.argv[1], "pytorch"), dirs_exist_ok=True)


if __name__ == "__main__":
    main()
