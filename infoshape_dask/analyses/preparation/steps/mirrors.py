"""Finding mirror images, such as left wings among right ones."""

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.preparation.steps.mean import Flags, central_specimen, converge, placed
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes

# Real mirror images are at most 0.46 times as far from the mean once reflected; a mere outlier was 0.97.
_CLOSER = 0.6
_SAME = 1e-6  # a shape this near the mean in both hands is flat, and has no handedness


def handedness(shapes: Shapes, reference: Array) -> NDArray[np.int8]:
    """1 for a specimen of the reference's hand, -1 for a mirror image, and 0 where neither is clear."""
    direct, mirror = np.arccos(np.minimum(superimposition.cosines(shapes.coordinates, reference), 1))
    same = (direct <= _CLOSER * mirror) & (mirror > _SAME)
    opposite = (mirror <= _CLOSER * direct) & (direct > _SAME)
    return np.asarray(np.subtract(same, opposite, dtype=np.int8))


def find_mirror_images(blocks: Blocks[Shapes], sample: Array) -> tuple[Array, Flags]:
    """A shape of the majority's hand, and the specimens of the other hand.

    The ordinary mean of left and right wings collapses to a line, so this one lets each specimen take its
    nearer hand.
    """

    def step(target: Array) -> Array:
        direct, mirror = superimposition.cosines(sample, target)
        return np.asarray(placed(Shapes(sample), mirror > direct, target, True).coordinates.sum(axis=0))

    # The frame's own hand settles a tie.
    reference = superimposition.principal_frame(converge(step, central_specimen(sample), 1e-4), proper=False)
    hands = np.concatenate(list(blocks.map(handedness, reference).tracked("finding mirror images")))
    if hands.sum(dtype=np.int64) < 0:
        reference[:, -1] *= -1
        hands = -hands
    return reference, hands < 0
