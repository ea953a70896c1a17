"""The comparison as an SVG: one panel of bars for each headline measure."""

from collections.abc import Iterator, Mapping

from bench.summary import TITLES, Summary
from bench.tables import number

_PANELS = {
    "runs_per_second": "Runs per second (more is better)",
    "idle_p50_ms": "Idle create to finished, p50, ms (less is better)",
    "create_p50_ms": "Create latency, p50, ms (less is better)",
    "stored_bytes_per_run": "Stored bytes per run (less is better)",
}
_PANEL_WIDTH, _LABEL_WIDTH, _BAR_WIDTH, _ROW_HEIGHT, _MARGIN = 420, 112, 230, 24, 20


def chart(summaries: Mapping[str, Summary]) -> str:
    panel_height = _ROW_HEIGHT * (len(summaries) + 2)
    width, height = 2 * _PANEL_WIDTH + _MARGIN, 2 * panel_height + _MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' role="img" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">',
        "<title>Runstead beside its peers on the refund workload</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for index, (measure, title) in enumerate(_PANELS.items()):
        left, top = _MARGIN + index % 2 * _PANEL_WIDTH, _MARGIN + 10 + index // 2 * panel_height
        values = {name: getattr(summary, measure) for name, summary in summaries.items()}
        lines += [f'<g transform="translate({left} {top})">', *_panel(title, values), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _panel(title: str, values: Mapping[str, float | None]) -> Iterator[str]:
    yield f'<text font-weight="600">{title}</text>'
    largest = max(value or 0 for value in values.values()) or 1
    for row, (name, value) in enumerate(values.items(), start=1):
        y, length = row * _ROW_HEIGHT, max(value or 0, 0) / largest * _BAR_WIDTH
        colour = "#0b6bcb" if name == "runstead" else "#a8b1bb"
        yield f'<text y="{y}">{TITLES[name]}</text>'
        yield f'<rect x="{_LABEL_WIDTH}" y="{y - 13}" width="{length:.1f}" height="17" rx="2" fill="{colour}"/>'
        yield f'<text x="{_LABEL_WIDTH + length + 6:.1f}" y="{y}">{number(value)}</text>'
