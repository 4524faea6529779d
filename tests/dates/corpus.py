"""Written dates and their ISO form, for the built-in model `dates`.

usage: python -m tests.dates.corpus FOLDER     (writes train.* and validation.* there)

A date belongs to one split, however it is written. Only forms with one reading are made: none
puts a numeric day and month before the year.
"""

import random
import sys
import zlib
from collections.abc import Iterator
from datetime import date
from itertools import islice
from pathlib import Path

SIZES = {"train": 200_000, "validation": 2_000}

MONTHS = "January February March April May June July August September October November December"
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
UNITS = "first second third fourth fifth sixth seventh eighth ninth"
TEENS = "eleventh twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth"
ORDINALS = [*f"{UNITS} tenth {TEENS} nineteenth twentieth".split()]
ORDINALS += [*(f"twenty-{unit}" for unit in UNITS.split()), "thirtieth", "thirty-first"]
OTHER_SHORT_FORMS = {"September": "Sept", "Tuesday": "Tues", "Thursday": "Thurs"}

# Each with how often it is drawn. A comma is left out at random.
FORMS = {
    "{weekday}{day} {month}, {year}": 6,
    "{weekday}{month} {day}, {year}": 6,
    "{weekday}{the}{ordinal} of {month}, {year}": 3,
    "{weekday}{month} {the}{ordinal}, {year}": 3,
    "{weekday}{the}{ordinal} {month}, {year}": 2,
    "{weekday}{day}. {month} {year}": 1,
    "{day}{sign}{name}{sign}{year}": 2,
    "{name}{sign}{day}{sign}{year}": 1,
    "{day}{name}{year}": 1,
    "{year}, {month} {day}": 1,
    "{year}{sign}{name}{sign}{day}": 1,
    "{year}{sign}{month_number}{sign}{day}": 3,
}


def split_of(day: date) -> str:
    return {0: "test", 1: "validation"}.get(zlib.crc32(day.isoformat().encode()) % 10, "train")


def draw_date(rng: random.Random) -> date:
    """Half are from the years that people write most."""
    first, last = rng.choice([(1900, 2099), (1000, 2999)])
    return date.fromordinal(
        rng.randint(date(first, 1, 1).toordinal(), date(last, 12, 31).toordinal())
    )


def spell(rng: random.Random, name: str, stops: list[str]) -> str:
    if rng.random() < 0.55:
        return name
    return rng.choice([name[:3], OTHER_SHORT_FORMS.get(name, name[:3])]) + rng.choice(stops)


def write(rng: random.Random, day: date) -> str:
    month, weekday = MONTHS.split()[day.month - 1], WEEKDAYS.split()[day.weekday()]
    suffix = "th" if day.day // 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
    in_words = ORDINALS[day.day - 1].replace("-", rng.choice("-- "))
    width = rng.choice([1, 1, 2])
    [form] = rng.choices(list(FORMS), list(FORMS.values()))
    text = form.format(
        year=day.year,
        month=spell(rng, month, ["", "", "."]),
        name=spell(rng, month, [""]),
        month_number=f"{day.month:0{width}}",
        day=f"{day.day:0{width}}",
        ordinal=rng.choice([f"{day.day}{suffix}", in_words]),
        weekday=rng.choice(["", "", spell(rng, weekday, ["", "", "."]) + ", "]),
        the=rng.choice(["", "the "]),
        sign=rng.choice("--//."),
    )
    text = "".join(c for c in text if c != "," or rng.random() < 0.5)
    [text] = rng.choices(
        [text, text[0].upper() + text[1:], text.lower(), text.upper()], [3, 2, 2, 1]
    )
    untidy = [f"{text}.", f"{text} ", f" {text}", "  ".join(text.rsplit(" ", 1))]
    return text if rng.random() < 0.85 else rng.choice(untidy)


def examples(split: str) -> Iterator[tuple[str, str]]:
    """Endless, and the same on every call."""
    rng = random.Random(split)
    while True:
        day = draw_date(rng)
        if split_of(day) == split:
            yield write(rng, day), day.isoformat()


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for split, size in SIZES.items():
        pairs = list(islice(examples(split), size))
        for side, name in enumerate(["written", "iso"]):
            text = "".join(f"{pair[side]}\n" for pair in pairs)
            # Training drops a space at a line's end, but people type one. Its marker is kept.
            (folder / f"{split}.{name}").write_text(text.replace(" \n", "▁\n"), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
