"""Compares this build with a base: `make compat` and `make compat-promises`.

The checks come in parts, such as `models/gpt2`, `configs/reformer` or `training/xl`, and --only
chooses among those. Fixtures are read from the base's tree, so both builds know every model.
"""

import argparse
import collections
import json
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from tests.compat import cases, training
from tests.compat.compare import Comparison
from tests.compat.program import Failure, Program, Request, Server

SHOWN = 3  # differences in full, for each part


class Session:
    def __init__(self, base: Path, program: Path, exact: bool, only: str) -> None:
        self.fixtures = base / "tests/fixtures"
        self.old, self.new = Program(base / "build/attnd"), Program(program)
        self.comparison = Comparison(exact)
        self.wants = re.compile(only).search
        self.checks = 0
        self.failures: collections.Counter[str] = collections.Counter()

    def check(self, part: str, name: str, differences: Iterator[str], detail: object = "") -> None:
        self.checks += 1
        if difference := next(differences, None):
            self.failures[part] += 1
            if self.failures[part] <= SHOWN and len(self.failures) <= 10:
                print(
                    f"DIFFERS {part}: {name}\n    {difference}\n    {detail}".rstrip(), flush=True
                )

    def send(self, part: str, old: Server, new: Server, requests: Iterable[Request]) -> None:
        for request in requests if self.wants(part) else ():
            differences = self.comparison.replies(old.ask(request), new.ask(request))
            self.check(part, request.name, differences, request)

    def replies(self) -> None:
        models = {
            x.parent.name: x.parent for x in sorted(self.fixtures.glob("models/*/cases.json"))
        }
        with self.old.serve(models) as old, self.new.serve(models) as new:
            for name in ["tiny", "dates", *models]:
                self.send(f"models/{name}", old, new, loaded_model_requests(old, name))
            for name, folder in models.items():
                stored = cases.stored_requests(folder / "cases.json", {"model": name})
                self.send(f"models/{name}", old, new, stored)
            for name, config in cases.CONFIGS.items():
                two_stacks = config.get("architecture") == "encoder-decoder"
                choice = {"config": {"layers": 3, "d_model": 8} | config}
                self.send(f"configs/{name}", old, new, cases.model_requests(choice, two_stacks, 8))
        with self.old.serve({}) as old, self.new.serve({}) as new:
            for file in sorted(self.fixtures.glob("cases/*.json")):
                self.send(f"cases/{file.stem}", old, new, cases.stored_requests(file, {}))

    def training(self, design: str, folder: Path) -> None:
        part = f"training/{design}"
        training.write_corpus(folder)
        stored = training.begin(self.old, design, folder, folder / "old")
        fresh = training.begin(self.new, design, folder, folder / "new")
        self.check(part, "a new run", training.differences(self.comparison, stored, fresh))
        by_old = training.resume(self.old, stored, folder / "resumed-by-old")
        by_new = training.resume(self.new, stored, folder / "resumed-by-new")
        differences = training.differences(self.comparison, by_old, by_new)
        self.check(part, "the base's checkpoint, resumed", differences)
        with self.old.serve({design: stored}) as old, self.new.serve({design: stored}) as new:
            self.send(part, old, new, loaded_model_requests(old, design))


def loaded_model_requests(server: Server, name: str) -> Iterator[Request]:
    model = json.loads(server.ask(Request(name, f"/v1/models/{name}")).body)
    two_stacks = model["architecture"] == "encoder-decoder"
    yield from cases.model_requests({"model": name}, two_stacks, model["sizes"]["d_model"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", type=Path, help="a tree of the project, built")
    parser.add_argument("program", type=Path)
    parser.add_argument("--exact", action="store_true", help="allow no difference at all")
    parser.add_argument("--only", default="", help="a regular expression for the parts to run")
    session = Session(**vars(parser.parse_args()))
    session.replies()
    for design in training.DESIGNS:
        if session.wants(f"training/{design}"):
            with tempfile.TemporaryDirectory() as folder:
                session.training(design, Path(folder))
    if not session.checks:
        raise Failure("ONLY matches no part. Try models/gpt2, configs, cases or training.")
    print(f"{session.failures.total()} of {session.checks} checks differ from the base")
    if session.failures:
        print("in", ", ".join(f"{part} ({n})" for part, n in session.failures.items()))
    return 1 if session.failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(str(failure))
