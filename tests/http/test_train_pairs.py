"""Training from a table, and from gzip files. tests/unit/pairs_test.c has the forms of tables."""

import csv
import gzip
import io
import tarfile

import pytest
from training import QUICK, read_json, refusal, results, train, translations, write_pairs

SOURCES, TARGETS = translations(30)
SOURCES = ["One two.", *SOURCES, '"One," two; three', "four five"]  # the first is plainly no header
TARGETS = ["Eins zwei.", *TARGETS, '"Eins, zwei', 'vier "fünf"']
ROWS = list(zip(SOURCES, TARGETS, strict=True))
RAW = "".join(f"{source}\t{target}\n" for source, target in ROWS).encode()
RECIPE = (*QUICK, "--steps", 6)


def saved(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def write(path, data):
    path.write_bytes(data)
    return path


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The flags of the two plain files, and what they train."""
    folder = tmp_path_factory.mktemp("plain")
    flags = write_pairs(folder, SOURCES, TARGETS)
    train(*flags, *RECIPE, "--out", folder / "out")
    return flags, results(folder / "out")


BROKEN = [(source.replace(" ", "\n", 1), target) for source, target in ROWS]
INDEXED = [("", "en", "de"), *((i, *row) for i, row in enumerate(ROWS))]
TABLES = {
    "raw": RAW,
    "excel": saved([("English", "German"), *BROKEN], "utf-8-sig", delimiter=";"),
    "unicode text": saved(ROWS, "utf-16", delimiter="\t"),
    "pandas": gzip.compress(saved(INDEXED)),
    "members": gzip.compress(RAW[:101]) + gzip.compress(RAW[101:]) + bytes(9),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_trains_the_model_of_the_two_files(plain, tmp_path, name):
    said = train("--pairs", write(tmp_path / "table", TABLES[name]), *RECIPE, "--out", tmp_path)
    assert results(tmp_path) == plain[1]
    assert "(--header)" in said and "warning" not in said and "skipped" not in said


def test_every_file_may_be_gzipped(plain, tmp_path):
    source, target = (
        write(tmp_path / p.name, gzip.compress(p.read_bytes())) for p in plain[0][1::2]
    )
    train("--source", source, "--target", target, *RECIPE, "--out", tmp_path)
    assert results(tmp_path) == plain[1]


def test_a_gzip_file_that_is_not_whole_text_is_refused(tmp_path):
    whole, archive = gzip.compress(RAW), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.add(write(tmp_path / "table", RAW))
    for data, cause in [
        (whole[:-1], "is cut off"),
        (whole + whole[:40], "is cut off"),
        (whole[:-8] + bytes(8), "is a damaged gzip file"),
        (whole + b"one\teins\n", "is a damaged gzip file"),
        (gzip.compress(b""), "has no text"),
        (archive.getvalue(), "a tar archive"),
    ]:
        assert cause in refusal("--text", write(tmp_path / "gz", data), "--out", tmp_path / "out")


def test_a_run_resumes_with_its_tables_flags_or_from_the_other_form(plain, tmp_path):
    rows = [("Fassung", "x", "Vorlage"), *((target, "x", source) for source, target in ROWS)]
    table = write(tmp_path / "table", saved(rows, delimiter="|"))
    flags = ("--pairs", table, "--columns", "3,1", "--header", "yes", "--delimiter", "|")
    train(*flags, *QUICK, "--steps", 2, "--out", tmp_path)
    train("--resume", "--steps", 3, "--out", tmp_path)
    assert "is not the text that" in refusal("--resume", "--columns", "1,3", "--out", tmp_path)
    train("--resume", *plain[0], "--steps", 4, "--out", tmp_path)
    assert not {"--pairs", "--columns"} & set(read_json(tmp_path / "settings.json"))
    train("--resume", *flags, "--steps", 6, "--out", tmp_path)
    assert results(tmp_path) == plain[1]


def test_a_validation_table_is_read_in_the_same_order(plain, tmp_path):
    files = write_pairs(tmp_path, SOURCES[:5], TARGETS[:5], "--validation-")
    train(*plain[0], *files, *RECIPE, "--out", tmp_path / "files")
    swapped = saved([("de", "en"), *(row[::-1] for row in ROWS[:5])])
    flags = (
        "--pairs",
        write(tmp_path / "train", saved(INDEXED)),
        *RECIPE,
        "--out",
        tmp_path / "out",
    )
    flags += ("--validation-pairs", write(tmp_path / "validation", swapped))
    assert "Give --columns SOURCE,TARGET by name" in refusal(*flags)
    train(*flags, "--columns", "en,de")
    assert results(tmp_path / "out") == results(tmp_path / "files")


def test_rows_without_a_target_are_reported_and_teach_nothing(plain, tmp_path):
    table = write(tmp_path / "table", b"Quarterly jobs\t\n" + RAW + b"\tTotal\nxyz\n")
    said = train("--pairs", table, *RECIPE, "--out", tmp_path)
    assert results(tmp_path) == plain[1]
    assert f"3 rows with no source or no target, first at line 1 of {table}" in said
    assert f"1 row with more or fewer cells than line 2, first at line {len(ROWS) + 3}" in said


def test_lost_indentation_draws_a_warning(tmp_path):
    said = train("--pairs", write(tmp_path / "table", b"    " + RAW), *RECIPE, "--out", tmp_path)
    assert "has an indented cell in line 1" in said
