"""Draws the README's picture from a simulated cohort: `python docs/images/clusters.py`."""

import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import infoshape_dask as isd

cohort = isd.align(isd.simulate(150, clusters=3, landmarks=16, separation=10, seed=3))
found = isd.cluster(cohort)

figure = Figure(figsize=(11, 4.6), layout="constrained")
axes = figure.subplot_mosaic("p01;p2t", width_ratios=(1.35, 1, 1))
isd.plot.pca(isd.pca(cohort), found, ax=axes["p"]).get_legend().set_loc("upper left")
isd.plot.dendrogram(isd.hierarchical(cohort, 3), ax=axes["t"]).get_legend().remove()
for cluster in range(found.sizes["cluster"]):
    isd.plot.deformation(found, cluster, magnify=5, ax=axes[str(cluster)])

drawn = io.BytesIO()
figure.savefig(drawn, dpi=140)
Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(
    Path(__file__).with_suffix(".png"), optimize=True
)
