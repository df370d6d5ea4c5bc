"""Panels as inline SVG. Importing matplotlib alone would take longer than a small job's whole report."""

import base64
import io
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape

import numpy as np

from infoshape_dask.report.drawing.marks import Array, Axis, Key, Lines, Mark, Panel, Points, Raster, Texts

_LETTER = 6.4  # the width of a typical letter in a tick's label
_LINE = 18
_TALLEST = 460
_TICK_SPACING = 64
# Outlines of diameter 1 around the origin. A circle is a line of no length with round ends.
_OUTLINES = {
    "triangle": ((0, -0.68), (0.62, 0.42), (-0.62, 0.42)),
    "wedge": ((0, 0.68), (0.62, -0.42), (-0.62, -0.42)),
    "square": ((-0.45, -0.45), (0.45, -0.45), (0.45, 0.45), (-0.45, 0.45)),
    "diamond": ((0, -0.62), (0.62, 0), (0, 0.62), (-0.62, 0)),
}


@dataclass
class _Frame:
    """The plotting area, in pixels, and the data that it spans."""

    left: float
    width: float
    height: float
    limits: Array
    top: float = 8.0

    def place(self, xy: Array) -> Array:
        shares = (xy - self.limits[0]) / (self.limits[1] - self.limits[0])
        placed: Array = shares * (self.width, -self.height) + (self.left, self.top + self.height)
        return placed


def render(panel: Panel, width: float) -> str:
    """The panel, without its title and legend, as an element of at most `width` pixels."""
    limits = panel.limits()
    spans = np.abs(limits[1] - limits[0])
    height = panel.height or min(width * spans[1] / spans[0], _TALLEST)
    y_ticks = _ticks(panel.y, limits[:, 1], height * 1.3)
    left = 4 + (_widest(y_ticks) + 8 + _LINE * bool(panel.y.label) if panel.y else 0)
    frame = _Frame(left, width - left - (14 if panel.x else 4), height, limits)
    if panel.height is None:
        frame.width, frame.height = spans * min(frame.width / spans[0], _TALLEST / spans[1])
    x_ticks = _ticks(panel.x, limits[:, 0], frame.width)
    slanted = _widest(x_ticks) * len(x_ticks) > frame.width and len(x_ticks) > 1
    depth = 0.72 * _widest(x_ticks) + 16 if slanted else _LINE * bool(x_ticks)
    if slanted:  # the first label reaches to the left
        frame.left = max(frame.left, depth - frame.width / len(x_ticks) / 2)
    parts = [part for mark in panel.marks for part in _mark(mark, frame)]
    if panel.x:
        parts.extend(_x_axis(panel.x, x_ticks, frame, depth, slanted))
    if panel.y:
        parts.extend(_y_axis(panel.y, y_ticks, frame))
    across = frame.left + frame.width + (14 if panel.x else 4)
    down = frame.top + frame.height + 6 + (depth + _LINE * bool(panel.x.label) if panel.x else 0)
    return _element(across, down, "".join(parts))


def swatch(key: Key) -> str:
    """The symbol of a legend's entry."""
    if key.marker == "line":
        return _element(18, 12, _lines(Lines(np.empty(0), key.colour, 2), np.array([[(1, 6), (17, 6)]])))
    return _element(12, 12, _points(Points(np.empty(0), key.colour, 9, key.marker), np.array([(6, 6)])))


def _element(width: float, height: float, content: str) -> str:
    size = f'viewBox="0 0 {width:.0f} {height:.0f}" width="{width:.0f}" height="{height:.0f}"'
    return f"<svg {size}>{content}</svg>"


def _ticks(axis: Axis | None, limits: Array, pixels: float) -> Mapping[float, str]:
    if axis is None or axis.ticks is not None:
        return axis.ticks if axis and axis.ticks else {}
    low, high = sorted(limits)
    rough = (high - low) / max(pixels / _TICK_SPACING, 2.5)
    power = 10.0 ** math.floor(math.log10(rough))
    step = power * min((1, 2, 5, 10), key=lambda factor: abs(math.log(factor * power / rough)))
    values = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
    form = f",.{max(-math.floor(math.log10(step) + 1e-9), 0)}f" if 1e-6 < step < 1e9 else ".3g"
    return {value: format(value, form).replace("-", "−") for value in values}


def _widest(ticks: Mapping[float, str]) -> float:
    # East Asian letters are twice as wide, and take three bytes.
    return _LETTER * max(((len(text) + len(text.encode())) / 2 for text in ticks.values()), default=0)


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}"{attributes}>{escape(text)}</text>'


def _x_axis(
    axis: Axis, ticks: Mapping[float, str], frame: _Frame, depth: float, slanted: bool
) -> Iterator[str]:
    base = frame.top + frame.height
    yield f'<path class="axis" d="M{frame.left:.1f} {base:.1f}h{frame.width:.1f}"/>'
    for value, text in ticks.items():
        x = frame.place(np.array([value, 0]))[0]
        turn = f' class="end" transform="rotate(-45 {x:.1f} {base + 11:.1f})"' if slanted else ""
        yield f'<path class="axis" d="M{x:.1f} {base:.1f}v4"/>{_text(x, base + 12, text, turn)}'
    yield _text(frame.left + frame.width / 2, base + depth + 13, axis.label, ' class="label"')


def _y_axis(axis: Axis, ticks: Mapping[float, str], frame: _Frame) -> Iterator[str]:
    yield f'<path class="axis" d="M{frame.left:.1f} {frame.top:.1f}v{frame.height:.1f}"/>'
    for value, text in ticks.items():
        y = frame.place(np.array([0, value]))[1]
        yield f'<path class="axis" d="M{frame.left:.1f} {y:.1f}h-4"/>'
        yield _text(frame.left - 7, y, text, ' class="end"')
    yield _text(-frame.top - frame.height / 2, 9, axis.label, ' class="label" transform="rotate(-90)"')


def _mark(mark: Mark, frame: _Frame) -> Iterator[str]:
    xy = frame.place(mark.xy)
    match mark:
        case Points():
            yield _points(mark, xy)
        case Lines():
            yield _lines(mark, xy)
        case Texts():
            yield f'<g style="fill:{mark.colour};font-size:{mark.size}px">'
            yield from (_text(x, y, text) for (x, y), text in zip(xy.tolist(), mark.texts, strict=True))
            yield "</g>"
        case Raster():
            (x, y), (width, height) = xy[0], xy[1] - xy[0]
            yield f'<image x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" '
            yield f'preserveAspectRatio="none" href="data:image/png;base64,{_png(mark.pixels)}"/>'


def _filled(template: str, values: Array) -> str:
    """`template` once for each row of `values` that is finite."""
    values = values[np.isfinite(values).all(axis=tuple(range(1, values.ndim)))]
    return (template * len(values)) % tuple(values.ravel().tolist())


def _points(mark: Points, xy: Array) -> str:
    if mark.marker == "circle":
        outline, paint = "h0", f'stroke="{mark.colour}" stroke-width="{mark.size}"'
    else:
        steps = np.diff(np.array([(0, 0), *_OUTLINES[mark.marker]]) * mark.size, axis=0)
        outline = f"{_filled('m%.1f %.1f', steps[:1])}{_filled('l%.1f %.1f', steps[1:])}z"
        paint = f'fill="{mark.colour}"'
    if len(mark.names):
        paths = "".join(
            f'<path d="M{x:.1f} {y:.1f}{outline}"><title>{escape(name)}</title></path>'
            for (x, y), name in zip(xy.tolist(), mark.names, strict=True)
            if math.isfinite(x + y)
        )
    else:
        paths = f'<path d="{_filled(f"M%.1f %.1f{outline}", xy)}"/>'
    return f'<g {paint} fill-opacity="{mark.opacity}" stroke-opacity="{mark.opacity}">{paths}</g>'


def _lines(mark: Lines, xy: Array) -> str:
    paint = f'fill="{mark.colour}" fill-opacity="{mark.fill}"' if mark.fill else 'fill="none"'
    dashes = ' stroke-dasharray="4 4"' if mark.dashed else ""
    path = _filled("M" + "%.1f %.1f " * xy.shape[1], xy)
    return f'<path {paint} stroke="{mark.colour}" stroke-width="{mark.width}"{dashes} d="{path}"/>'


def _png(pixels: Array) -> str:
    """The picture as a PNG file, in base 64."""
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=3)
    return base64.b64encode(file.getvalue()).decode()
