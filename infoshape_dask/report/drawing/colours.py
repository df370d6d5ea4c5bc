"""Colours that colour-blind readers can tell apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

INK, GREY, FAINT, WHITE = "#1f2933", "#7b8794", "#c9d0d8", "#ffffff"
# Okabe and Ito's palette, with olive for its yellow, which is lost on white.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#333333", "#56b4e9", "#999933")
BLUE, ORANGE, RED = PALETTE[0], PALETTE[1], PALETTE[4]

# One hue that only darkens, so that it also reads in grey.
_RAMP = np.array([(255, 255, 255), (190, 216, 235), (90, 160, 205), (15, 95, 160), (10, 35, 80)])


def shades(values: Any) -> NDArray[np.uint8]:
    """Red, green and blue (..., 3) for values from 0 (white) to 1 (dark). NaN is white."""
    stops = np.linspace(0, 1, len(_RAMP))
    channels = [np.interp(np.nan_to_num(values), stops, channel) for channel in _RAMP.T]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


def shade(value: float) -> str:
    """One of the `shades`, in hexadecimal."""
    return f"#{shades(value).tobytes().hex()}"
