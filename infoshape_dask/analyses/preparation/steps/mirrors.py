"""Finding mirror images, such as left wings among right ones."""

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.preparation.steps.mean import sample_mean
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes

# Real mirror images are at most 0.46 times as far from the mean once reflected; a mere outlier was 0.97.
_CLOSER = 0.6
_SAME = 1e-6  # a shape this near the mean in both hands is flat, and has no handedness
# A nearly flat or straight shape is this near its mirror image. Its hand then means nothing if many specimens lie
# between the hands or, in 3-D, where a mirror image seldom arises by accident, if it is within so many usual distances.
_FLAT, _BETWEEN, _ORDINARY = 0.5, 0.2, 3.5


def handedness(shapes: Shapes, reference: Array) -> NDArray[np.int8]:
    """1 for a specimen of the reference's hand, -1 for a mirror image, and 0 where neither is clear."""
    return hands(superimposition.cosines(shapes.coordinates, reference))


def hands(cosines: Array) -> NDArray[np.int8]:
    """The `handedness` of specimens, from their cosines and those of their mirror images."""
    direct, mirror = np.arccos(np.minimum(cosines, 1))
    same = (direct <= _CLOSER * mirror) & (mirror > _SAME)
    opposite = (mirror <= _CLOSER * direct) & (direct > _SAME)
    return np.asarray(np.subtract(same, opposite, dtype=np.int8))


def majority_hand(sample: Array) -> Array:
    """The sample's rough mean shape, in the hand that most of it has. The principal axes settle a tie."""
    reference = superimposition.principal_frame(sample_mean(sample, True), proper=False)
    return mirror_image(reference) if handedness(Shapes(sample), reference).sum(dtype=int) < 0 else reference


def mirror_image(shape: Array) -> Array:
    return shape * [*[1] * (shape.shape[1] - 1), -1]


def has_hands(sample: Array, reference: Array) -> bool:
    """Whether a mirror image is beyond the sample's ordinary variation, as it may not be for a nearly flat shape."""
    gap = float(np.arccos(min(superimposition.cosines(reference[None], reference)[1, 0], 1)))
    if gap > _FLAT:
        return True
    direct, mirror = np.arccos(np.minimum(superimposition.cosines(sample, reference), 1))
    between = np.mean(np.abs(direct**2 - mirror**2) < gap**2 / 2)  # the middle half of the way
    ordinary = sample.shape[2] == 3 and gap < _ORDINARY * np.median(np.minimum(direct, mirror))
    return not (between > _BETWEEN or ordinary)
