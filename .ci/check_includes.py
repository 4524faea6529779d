"""Checks that includes point one way, and that each library stays in the layer that wraps it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A file may include from its own layer and from those before it.
LAYERS = [
    "core/base/",
    "core/kernels/",
    "core/io/",
    "core/json/",
    "core/text/",
    "core/jinja/",
    "core/chat/",
    "core/ops/",
    "core/model/",
    "core/variants/",
    "core/families/",
    "core/tasks/",
    "core/train/",
    "api/",
    "server/",
]
HOMES = {
    "cblas.h": "core/kernels/",
    "immintrin.h": "core/kernels/",
    "arm_neon.h": "core/kernels/",
    "oniguruma.h": "core/text/",
    "csv.h": "core/text/",
    "microhttpd.h": "server/",
    "curl/curl.h": "server/",
}


def rank(path: str) -> int | None:
    return next((i for i, layer in enumerate(LAYERS) if path.startswith(layer)), None)


def faults(file: Path) -> Iterator[str]:
    name = file.as_posix()
    own = rank(name)
    if own is None:
        yield f"{name}: belongs to no layer"
        return
    for quote, header in re.findall(r'^#\s*include ([<"])(.+?)[>"]', file.read_text(), re.M):
        if quote == "<":
            if not name.startswith(HOMES.get(header, "")):
                yield f"{name}: only {HOMES[header]} may include <{header}>"
        elif (theirs := rank(header)) is None or theirs > own:
            yield f'{name}: may not include "{header}"; use a full path into a lower layer'


def main() -> int:
    files = [f for top in ("core", "api", "server") for f in sorted(Path(top).rglob("*.[ch]"))]
    found = [fault for file in files for fault in faults(file)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
