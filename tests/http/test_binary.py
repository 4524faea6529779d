"""What the compiler made of the program."""

import os
import re
import subprocess


def test_the_products_keep_their_prefetches():
    """A dropped prefetch changes no result, and costs short requests a third of their speed."""
    listing = subprocess.check_output(
        ["objdump", "--disassemble=tile_multiply", os.environ["ATTND"]], text=True
    )
    assert re.search(r"\b(prefetcht1|prfm)\b", listing)
