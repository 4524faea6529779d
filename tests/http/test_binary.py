"""What the compiler made of the program."""

import re
import subprocess

from conftest import PROGRAM


def test_the_products_keep_their_prefetches():
    """A dropped prefetch changes no result, and costs short requests a third of their speed."""
    listing = subprocess.check_output(
        ["objdump", "--disassemble=tile_multiply", PROGRAM], text=True
    )
    assert re.search(r"\b(prefetcht1|prfm)\b", listing)
