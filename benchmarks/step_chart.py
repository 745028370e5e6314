"""Draw the results of steps.py as an SVG chart: python benchmarks/step_chart.py RESULTS.json > steps.svg"""

import json
import math
import sys
from pathlib import Path

SERIES = {
    "netlet": ("netlet", "#2563eb"),
    "jax": ("JAX", "#059669"),
    "compile": ("torch.compile", "#d97706"),
    "tuned": ("tuned PyTorch", "#9333ea"),
    "plain": ("plain PyTorch", "#6b7280"),
}
LEFT, DECADE, TOP, ROW = 80, 110, 70, 30


def across(microseconds):
    return round(LEFT + (math.log10(microseconds) + 1) * DECADE, 1)


def main():
    results = json.loads(Path(sys.argv[1]).read_text())
    bottom = TOP + ROW * len(results)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {bottom + 30}" style="font: 13px sans-serif">')
    print('<rect width="100%" height="100%" fill="white"/>')
    print('<text x="10" y="20" font-weight="bold">One training step; further left is faster</text>')
    print(f'<text x="790" y="{TOP - 6}" text-anchor="end">best peer / netlet</text>')
    for number, (label, colour) in enumerate(SERIES.values()):
        print(f'<text x="{LEFT + number * 120}" y="46" fill="{colour}">● {label}</text>')
    for time, label in {0.1: "0.1 µs", 1: "1 µs", 10: "10 µs", 100: "0.1 ms", 1e3: "1 ms", 1e4: "10 ms"}.items():
        print(f'<path d="M{across(time)} {TOP}V{bottom}" stroke="#ddd"/>')
        print(f'<text x="{across(time)}" y="{bottom + 18}" text-anchor="middle">{label}</text>')
    for number, (name, row) in enumerate(results.items()):
        middle, steps = TOP + ROW * number + ROW // 2, {one: timing["step"] for one, timing in row.items()}
        ratio = min(step for one, step in steps.items() if one != "netlet") / steps["netlet"]
        print(f'<text x="10" y="{middle + 4}">{name}</text>')
        print(f'<text x="790" y="{middle + 4}" text-anchor="end" font-weight="bold">{ratio:.1f}x</text>')
        print(f'<path d="M{across(min(steps.values()))} {middle}H{across(max(steps.values()))}" stroke="#bbb"/>')
        for one, step in steps.items():
            print(f'<circle cx="{across(step)}" cy="{middle}" r="5" fill="{SERIES[one][1]}"/>')
    print("</svg>")


if __name__ == "__main__":
    main()
