"""Panels on matplotlib's axes. No text is parsed as mathematics, since much of it is the user's."""

from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D

from infoshape_dask.report.drawing.colours import FAINT
from infoshape_dask.report.drawing.marks import Key, Lines, Mark, Panel, Points, Raster, Texts

_POINTS_PER_PIXEL = 0.75
_MARKERS = {"circle": "o", "triangle": "^", "square": "s", "diamond": "D", "wedge": "v"}
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_WIDE_INCHES = 9.4  # the page's width, for which landmarks' names are laid out
_MOST_VECTORS = 20_000  # points; more would make a PDF too slow to open
_LEGEND_INSIDE = 4  # entries; a longer legend would hide the data
_UPRIGHT_LETTERS = 60  # along the x axis


def draw(panel: Panel, ax: Axes | None = None) -> Axes:
    """Draw on `ax`, or on a new pyplot figure."""
    limits = panel.limits()
    if ax is None:
        from matplotlib import pyplot

        width, height = abs(limits[1] - limits[0])
        wide = panel.height is None and panel.x is None and width > 1.5 * height
        size = (_WIDE_INCHES, 0.6 + _WIDE_INCHES * height / width) if wide else None
        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    for order, mark in enumerate(panel.marks):
        _mark(mark, ax, 1 + order / len(panel.marks))
    ax.set(xlim=limits[:, 0], ylim=limits[:, 1], aspect="auto" if panel.height else "equal")
    ax.set_title(panel.title, fontsize="medium", **_PLAIN)
    ax.spines[["top", "right"]].set_visible(False)
    ax.locator_params(axis="x", nbins=5)  # scores have many decimals
    for ours, theirs, side in ((panel.x, ax.xaxis, "bottom"), (panel.y, ax.yaxis, "left")):
        theirs.set_visible(ours is not None)
        ax.spines[side].set_visible(ours is not None)
        if ours:
            theirs.set_label_text(ours.label, **_PLAIN)
        if ours and ours.ticks is not None:
            labels = list(ours.ticks.values())
            crowded = side == "bottom" and len(labels) * max(map(len, labels), default=0) > _UPRIGHT_LETTERS
            slant: dict[str, Any] = (
                {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
            )
            # Ticks that are made later would not inherit `parse_math`, so their dollars are escaped.
            theirs.set_ticks(list(ours.ticks), [text.replace("$", r"\$") for text in labels], **slant)
    if panel.legend:
        inside = panel.x and len(panel.legend) <= _LEGEND_INSIDE and not isinstance(panel.marks[0], Raster)
        place: dict[str, Any] = {} if inside else {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        handles, labels = [_handle(key) for key in panel.legend], [key.label for key in panel.legend]
        for text in ax.legend(handles, labels, frameon=False, fontsize="small", **place).get_texts():
            text.set(**_PLAIN)
    return ax


def _handle(key: Key) -> Line2D:
    if key.marker == "line":
        return Line2D([], [], color=key.colour)
    return Line2D([], [], color=key.colour, marker=_MARKERS[key.marker], linestyle="none")


def _mark(mark: Mark, ax: Axes, order: float) -> None:
    match mark:
        case Points():
            area, marker = (mark.size * _POINTS_PER_PIXEL) ** 2, _MARKERS[mark.marker]
            x, y = mark.xy.T
            how: dict[str, Any] = {"marker": marker, "alpha": mark.opacity, "lw": 0, "zorder": order}
            how["rasterized"] = len(x) > _MOST_VECTORS
            if mark.values is None:
                ax.scatter(x, y, area, mark.colour, **how)
            else:
                colours = colormaps["viridis"].with_extremes(bad=FAINT)
                points = ax.scatter(x, y, area, mark.values, cmap=colours, plotnonfinite=True, **how)
                ax.figure.colorbar(points, ax=ax).set_label(mark.scale, **_PLAIN)
        case Lines():
            style: dict[str, Any] = {
                "edgecolors": mark.colour,
                "linewidths": mark.width * _POINTS_PER_PIXEL,
                "linestyles": "dashed" if mark.dashed else "solid",
                "zorder": order,
            }
            if mark.fill:
                ax.add_collection(PolyCollection(list(mark.xy), facecolors=(mark.colour, mark.fill), **style))
            else:
                ax.add_collection(LineCollection(list(mark.xy), **style))
        case Texts():
            size = mark.size * _POINTS_PER_PIXEL
            for (x, y), text in zip(mark.xy, mark.texts, strict=True):
                ax.text(x, y, text, color=mark.colour, size=size, ha="center", va="center", **_PLAIN)
        case Raster():
            (left, top), (right, bottom) = mark.xy
            extent = (left, right, bottom, top)
            ax.imshow(mark.pixels, extent=extent, origin="upper", interpolation="nearest", zorder=order)
