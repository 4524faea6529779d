"""What the Dockerfile copies is enough for the build. Run by `make manifest-test`."""

import re
import shutil
import subprocess
from pathlib import Path

COPIED = re.findall(r"^COPY ([^-]\S*) \S+$", Path("Dockerfile").read_text(), re.M)


def make(folder, *arguments):
    command = ["make", "--no-print-directory", "-j1", "-C", folder, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_dockerignore_lets_through_just_what_is_copied():
    allowed = re.findall(r"^!(.+)$", Path(".dockerignore").read_text(), re.M)
    assert sorted(allowed) == sorted(COPIED)


def test_the_copy_builds_the_same_program(tmp_path):
    """A missing viewer would fail no build: the program would just serve none."""
    copy = tmp_path / "src"
    for name in COPIED:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if Path(name).is_dir() else shutil.copy)(name, copy / name)
    plan = ["--dry-run", f"BUILD={tmp_path / 'build'}", "install"]
    assert "server/web/index.html" in make(copy, *plan)
    assert make(copy, *plan) == make(".", *plan)
