"""The built-in model `dates`. `make dates-model` names a candidate's folder in DATES_MODEL."""

import os
import shutil
from datetime import date
from itertools import islice
from pathlib import Path

import pytest

from tests.dates.corpus import SIZES, examples

FOLDER = Path(os.environ.get("DATES_MODEL", Path(__file__).parents[2] / "server/dates"))
N_DATES = int(os.environ.get("N_DATES", "1000"))
BATCH = 250


@pytest.fixture(scope="module")
def generate(serve_for_module):
    flags = ["--model", f"dates={FOLDER}"] if "DATES_MODEL" in os.environ else []
    server = serve_for_module(*flags)

    def ask(text, **more):
        reply = server.post("/v1/generate", {"model": "dates", "text": text, **more})
        return reply.json()["results"]

    return ask


def test_it_is_99_percent_exact_on_dates_that_it_never_saw(generate):
    pairs, wrong = list(islice(examples("test"), N_DATES)), []
    for first in range(0, len(pairs), BATCH):
        batch = pairs[first : first + BATCH]
        results = generate([written for written, _ in batch])
        answers = zip(batch, (result["text"] for result in results), strict=True)
        wrong += [(written, text) for (written, iso), text in answers if text != iso]
    print(f"{len(pairs) - len(wrong)} of {len(pairs)} unseen dates are exact")
    assert len(wrong) <= len(pairs) / 100, wrong[:20]


def test_no_test_date_is_trained_on():
    seen = {iso for _, iso in islice(examples("train"), SIZES["train"] // 10)}
    assert not seen & {iso for _, iso in islice(examples("test"), N_DATES)}


def test_it_reads_what_the_c_library_writes(generate):
    forms = ["%-d %B %Y", "%B %-d, %Y", "%a %d %b %Y", "%A, %B %d, %Y", "%d-%b-%Y", "%Y/%m/%d"]
    for day in date(2021, 3, 3), date(1969, 7, 20), date(2000, 12, 31):
        results = generate([day.strftime(form) for form in forms])
        assert [result["text"] for result in results] == [day.isoformat()] * len(forms)


def test_each_part_of_the_answer_attends_to_its_source(generate):
    [result] = generate("3 March 2021", reduce={"heads": "mean"}, **{"return": ["cross_attention"]})
    [[rows]] = result["cross_attention"]
    looked_at = [row.index(max(row)) for row in rows]
    assert result["source_pieces"][:6] == [" 3", " March", " 2", "0", "2", "1"]
    assert [looked_at[i] for i in (0, 1, 2, 3, 5, 9)] == [2, 3, 4, 5, 1, 0]


def test_it_is_small():
    names = "config.json", "model.safetensors", "tokenizer.json"
    assert sum((FOLDER / name).stat().st_size for name in names) < 500_000


def test_it_is_listed_after_the_default(server):
    listed = server.get("/v1/models").json()["data"]
    assert [(model["id"], model["default"]) for model in listed] == [
        ("tiny", True),
        ("dates", False),
    ]


def test_the_program_holds_the_folder(serve):
    server = serve("--model", f"folder={Path(__file__).parents[2] / 'server/dates'}")
    hashes = {
        server.get(f"/v1/models/{name}").json()["weights_hash"] for name in ("dates", "folder")
    }
    assert len(hashes) == 1


def test_a_model_of_the_same_name_takes_its_place(serve, models, tmp_path, monkeypatch):
    shutil.copytree(models / "gpt2", tmp_path / "dates")
    monkeypatch.chdir(tmp_path)
    listed = serve("--model", "dates").get("/v1/models").json()["data"]
    assert [(model["id"], model["family"]) for model in listed] == [
        ("dates", "gpt2"),
        ("tiny", "torch"),
    ]
