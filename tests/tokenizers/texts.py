"""Seeded text that mixes scripts, and is full of what tokenizers get wrong."""

import random
import unicodedata
from collections.abc import Sequence

SENTENCES = [
    "The cat sat on the mat, and it's not what they'd thought: I do not know, we've said.",
    "Das Haus ist wunderbar! Größere Straßen führen über die Brücke.",
    "Où est le café? L'été, à Noël, naïve piñata, Tiếng Việt rất đẹp.",
    "안녕하세요, 고양이가 매트 위에 앉았다.",
    "猫坐在垫子上。 東京でラーメンを食べました ﾊﾟﾝ",
    "Кошка сидит на ковре. ΟΔΥΣΣΕΥΣ και İstanbul'da IŞIK",
    "القطة على السجادة שָׁלוֹם बिल्ली चटाई पर बैठी แมวนั่งบนเสื่อ",
    "In 2017, 3.14159 + 1000000 = x² costs $5 (½ off) -- see a_b@c.org/#1 ... WE'LL",
    "🙂 👍🏽 👨‍👩‍👧 🇰🇷 ❤️ 𝒜𝓑 𠀋",
]
SPACES = [" "] * 12 + [
    "",
    "",
    "",
    "  ",
    "    ",
    "\n",
    "\n\n",
    "\r\n",
    "\t",
    " \n ",
    "\xa0",
    "\u3000",
]
ODDITIES = [
    *"\0\x01\x0b\x1c\x7f\x85\xad\u180e\u200b\u200d\u2028\ufeff\ufffd\ue000\U0010ffff",
    *"▁Ġ#ﬁǅẞÅⅫ①Ⓐ™…´ﷺ㈜Ａ\u0301\u0323\u0344\u11a7",
    *["##", "'s", " n't", "a\u0301\u0323", "\u1100\u1161\u11a8", "<0x41>", ">>fr<<", "aaaaaaa"],
]
BLOCKS = [
    (0x20, 0x7E),
    (0x80, 0x36F),
    (0x370, 0x6FF),
    (0x900, 0x97F),
    (0x1100, 0x11FF),
    (0x1E00, 0x22FF),
    (0x3000, 0x33FF),
    (0x4E00, 0x9FFF),
    (0xAC00, 0xD7A3),
    (0xF900, 0xFFEF),
]
WORDS = [word for sentence in SENTENCES for word in sentence.split()]


def random_character(rng: random.Random, block: tuple[int, int]) -> str:
    """One that every version of Unicode in play agrees on."""
    while True:
        c = chr(rng.randint(*block))
        if unicodedata.ucd_3_2_0.category(c) == unicodedata.category(c) != "Cn":
            return c


def random_word(rng: random.Random, added: Sequence[str]) -> str:
    dice = rng.random()
    if dice < 0.55:
        return rng.choice(WORDS)
    if dice < 0.62:
        return unicodedata.normalize("NFD", rng.choice(WORDS))
    if dice < 0.67:
        return rng.choice(WORDS).upper()
    if dice < 0.68:
        return rng.choice(WORDS) * rng.randint(2, 40)
    if dice < 0.76 and added:
        return rng.choice(added)
    if dice < 0.88:
        return rng.choice(ODDITIES)
    block = rng.choice(BLOCKS)
    return "".join(random_character(rng, block) for _ in range(rng.randint(1, 6)))


def random_text(rng: random.Random, added: Sequence[str] = (), max_words: int = 16) -> str:
    parts = [rng.choice(SPACES) if rng.random() < 0.2 else ""]
    for _ in range(rng.randint(0, max_words)):
        parts += [random_word(rng, added), rng.choice(SPACES)]
    return "".join(parts[: len(parts) - (rng.random() < 0.7)])
