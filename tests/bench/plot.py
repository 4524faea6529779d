"""Curves on logarithmic axes, as an SVG file."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from math import ceil, floor, log10

WIDTH, HEIGHT = 420, 300
LEFT, RIGHT, TOP, BOTTOM = 64, 390, 52, 256
# Okabe and Ito's colours, and a dash for each, since curves may lie on top of each other.
PENS = [
    ("#d55e00", "none"),
    ("#009e73", "2 3"),
    ("#e69f00", "7 3 2 3"),
    ("#0072b2", "none"),
    ("#cc79a7", "7 3"),
]


@dataclass(frozen=True)
class Panel:
    title: str
    curves: dict[str, dict[int, float]]
    unit: float


def label(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def marks(panel: Panel, x_title: str) -> Iterator[str]:
    xs = sorted({x for curve in panel.curves.values() for x in curve})
    ys = [log10(y / panel.unit) for curve in panel.curves.values() for y in curve.values()]
    low, high = floor(min(ys)), ceil(max(ys))

    def across(x: float) -> float:
        return LEFT + (RIGHT - LEFT) * log10(x / xs[0]) / log10(xs[-1] / xs[0])

    def up(y: float) -> float:
        return BOTTOM + (TOP - BOTTOM) * (log10(y) - low) / (high - low)

    yield label(LEFT, 18, panel.title, "start")
    yield label((LEFT + RIGHT) / 2, BOTTOM + 36, x_title)
    for y in (10**power for power in range(low, high + 1)):
        yield f'<path d="M{LEFT} {up(y):.1f}H{RIGHT}" stroke="#ddd"/>'
        yield label(LEFT - 8, up(y) + 4, f"{y:,}", "end")
    for x in xs:
        yield f'<path d="M{across(x):.1f} {TOP}V{BOTTOM}" stroke="#ddd"/>'
        yield label(across(x), BOTTOM + 18, f"{x:,}")
    for n, (name, curve) in enumerate(panel.curves.items()):
        colour, dashes = PENS[n]
        pen = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        points = [(across(x), up(y / panel.unit)) for x, y in curve.items()]
        yield f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points)}" {pen}/>'
        yield from (f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{colour}"/>' for x, y in points)
        yield f'<path d="M{LEFT + 68 * n} 34h20" {pen}/>'
        yield label(LEFT + 68 * n + 23, 38, name, "start")


def draw(panels: list[Panel], x_title: str) -> str:
    size = f'width="{WIDTH * len(panels)}" height="{HEIGHT}"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">']
    lines += [f'<rect {size} fill="white"/>']
    for n, panel in enumerate(panels):
        lines += [f'<g transform="translate({WIDTH * n})" font-size="12">']
        lines += [*marks(panel, x_title), "</g>"]
    return "\n".join([*lines, "</svg>", ""])
