"""A bar chart as SVG, for docs/images/."""

from collections.abc import Mapping
from html import escape

from . import report, tools

ROW, LABELS, BARS, MARGIN = 28, 150, 460, 16
OURS, THEIRS = "#4f46e5", "#a1a1aa"


def save(name: str, title: str, values: Mapping[str, float]) -> None:
    """Writes target/NAME.svg, with the smallest value first."""
    parts = [f'<text x="{MARGIN}" y="{ROW}" font-weight="600">{escape(title)}</text>']
    for index, (label, value) in enumerate(sorted(values.items(), key=lambda item: item[1])):
        y, width = ROW * (index + 2), round(BARS * value / max(values.values()))
        colour = OURS if label == "pbot" else THEIRS
        parts += [
            f'<text x="{LABELS}" y="{y}" text-anchor="end">{escape(label.replace("`", ""))}</text>',
            f'<rect x="{LABELS + 8}" y="{y - 14}" width="{width}" height="18" rx="2" fill="{colour}"/>',
            f'<text x="{LABELS + 14 + width}" y="{y}">{report.figure(value)}</text>',
        ]
    size = f'width="{LABELS + BARS + 4 * MARGIN + 8}" height="{ROW * (len(values) + 1) + MARGIN + 4}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    file = tools.TARGET / f"{name}.svg"
    file.write_text("\n".join([opening, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"]))
    report.progress(f"wrote {file}")
