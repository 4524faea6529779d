"""Compares this build with a base: `make compat` and `make compat-promises`.

The checks come in parts, which --only chooses among: models/NAME, configs/NAME, cases/FILE,
protocol, mistakes, openapi, limits, flags/COMMAND and training/DESIGN.
Fixtures are read from the base's tree, so both builds know every model.
"""

import argparse
import collections
import contextlib
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from tests.compat import cases, surface, training
from tests.compat.cases import Json
from tests.compat.compare import Comparison
from tests.compat.program import Failure, Program, Request, Server

Servers = tuple[Server, Server]  # the base's, and this build's

SHOWN_PARTS, SHOWN_IN_A_PART = 10, 3  # further differences are only counted
# To correct a wrong result breaks no promise. A pattern for "part: check", and what was wrong.
CORRECTED: dict[str, str] = {
    r"mistakes: /v1/detokenize tokens = \[\]": "An empty row was refused; its text is empty.",
    r".*: forward attribution with a copy$": "It was refused; a copied value is now a constant.",
    r"mistakes: \S+ (attribute\.(id|position)|edits\.0\.from_row) = \[[^]]": "They take lists now.",
    r"mistakes: \S+ attribute\.id = x$": "It takes a token's text now.",
    r"mistakes: /v1/forward \w*select\.positions = \[\[": "It takes a list for each row now.",
}


class Session:
    def __init__(self, base: Path, program: Path, exact: bool, only: str) -> None:
        self.fixtures = base / "tests/fixtures"
        self.old, self.new = Program(base / "build/attnd"), Program(program)
        self.comparison = Comparison(exact)
        self.wants = re.compile(only).search
        self.checks = 0
        self.failures: collections.Counter[str] = collections.Counter()

    def check(self, part: str, name: str, differences: Iterator[str], detail: object = "") -> None:
        if not self.comparison.exact and any(re.match(x, f"{part}: {name}") for x in CORRECTED):
            return
        self.checks += 1
        if difference := next(differences, None):
            self.failures[part] += 1
            if self.failures[part] <= SHOWN_IN_A_PART and len(self.failures) <= SHOWN_PARTS:
                print(
                    f"DIFFERS {part}: {name}\n    {difference}\n    {detail}".rstrip(), flush=True
                )

    def compare(self, part: str, name: str, old: Json, new: Json) -> None:
        if self.wants(part):
            self.check(part, name, self.comparison.values(old, new, ""))

    def send(self, part: str, servers: Servers, requests: Iterable[Request]) -> None:
        for request in requests if self.wants(part) else ():
            differences = self.comparison.replies(request, *(x.ask(request) for x in servers))
            self.check(part, request.name, differences, request)

    @contextlib.contextmanager
    def serve(self, models: dict[str, Path], *flags: str) -> Iterator[Servers]:
        with self.old.serve(models, *flags) as old, self.new.serve(models, *flags) as new:
            yield old, new

    def models(self) -> None:
        files = sorted(self.fixtures.glob("models/*/cases.json"))
        folders = {file.parent.name: file.parent for file in files}
        with self.serve(folders) as servers:
            for name in ["tiny", "dates", *folders]:
                self.send(f"models/{name}", servers, loaded_model_requests(servers[0], name))
            for name, folder in folders.items():
                stored = cases.stored_requests(folder / "cases.json", {"model": name})
                self.send(f"models/{name}", servers, stored)

    def configs(self) -> None:
        with self.serve({}) as servers:
            for name, config in cases.CONFIGS.items():
                self.send(f"configs/{name}", servers, config_requests(servers[0], config))
            for file in sorted(self.fixtures.glob("cases/*.json")):
                self.send(f"cases/{file.stem}", servers, cases.stored_requests(file, {}))

    def service(self) -> None:
        with self.serve({}) as servers:
            self.send("protocol", servers, cases.PROTOCOL)
            old, new = (server.json("/openapi.json") for server in servers)
            self.send("mistakes", servers, surface.mistakes(old))
            self.compare("openapi", "what is offered", surface.offered(old), surface.offered(new))
            if self.comparison.exact:
                self.send("openapi", servers, [Request("the document", "/openapi.json")])
        with self.serve({}, *cases.LIMITS) as servers:
            self.send("limits", servers, cases.PAST_LIMITS)

    def flags(self, command: str, folder: Path) -> None:
        part, programs = f"flags/{command}", (self.old, self.new)
        old, new = (surface.flags(program, command) for program in programs)
        self.compare(part, "flags and their defaults", old, new)
        for flag in old:
            outcomes = (surface.variable_outcome(x, command, flag, folder) for x in programs)
            self.compare(part, f"the variable of {flag}", *outcomes)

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
        with self.serve({design: stored}) as servers:
            self.send(part, servers, loaded_model_requests(servers[0], design))

    def run(self, scratch: Path) -> None:
        self.models()
        self.configs()
        self.service()
        for command in ("serve", "train"):
            if self.wants(f"flags/{command}"):
                self.flags(command, scratch)
        for design in training.DESIGNS:
            if self.wants(f"training/{design}"):
                (scratch / design).mkdir()
                self.training(design, scratch / design)


def any_model_requests(
    base: Server, choice: Json, architecture: str, width: int
) -> Iterator[Request]:
    yield from cases.model_requests(choice, architecture == "encoder-decoder", width)
    reply = base.json("/v1/forward", choice | {"tokens": cases.ROWS, "return": ["memory"]})
    if "memory" in reply:
        yield from cases.memory_requests(choice, reply["memory"])


def loaded_model_requests(base: Server, name: str) -> Iterator[Request]:
    model = base.json(f"/v1/models/{name}")
    width = model["sizes"]["d_model"]
    yield from any_model_requests(base, {"model": name}, model["architecture"], width)


def config_requests(base: Server, config: Json) -> Iterator[Request]:
    choice = {"config": config | {"layers": 3, "d_model": 8}}
    yield from any_model_requests(base, choice, config.get("architecture", "encoder"), 8)
    yield from cases.long_requests(config)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", type=Path, help="a tree of the project, built")
    parser.add_argument("program", type=Path)
    parser.add_argument("--exact", action="store_true", help="allow no difference at all")
    parser.add_argument("--only", default="", help="a regular expression for the parts to run")
    session = Session(**vars(parser.parse_args()))
    with tempfile.TemporaryDirectory() as scratch:
        session.run(Path(scratch))
    if not session.checks:
        raise Failure("ONLY matches no part. The top of tests/compat/run.py lists them.")
    print(f"{session.failures.total()} of {session.checks} checks differ from the base")
    if session.failures:
        print("in", ", ".join(f"{part} ({n})" for part, n in session.failures.items()))
    return 1 if session.failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(str(failure))
