"""A whole command on 200 specimens, beside the script that people write today. Usage: python -m benchmarks.small"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import infoshape_dask as isd
from benchmarks.timing import header, race, row
from infoshape_dask.geometry.partitions import adjusted_rand_index

SCRIPT = """
import pandas as pd
from ktch.landmark import GeneralizedProcrustesAnalysis
from sklearn.cluster import KMeans

table = pd.read_csv("wings.csv", index_col="specimen").drop(columns="group")
aligned = GeneralizedProcrustesAnalysis().fit_transform(table.to_numpy())
pd.Series(KMeans(3, n_init=10, random_state=0).fit_predict(aligned), table.index, name="label").to_csv("peer.csv")
"""


def main(folder):
    compileall.compile_dir(Path(isd.__file__).parent, quiet=1)  # as installing does for the peers
    cohort = isd.simulate(200)
    isd.export(cohort, folder / "wings.csv")

    def python(*arguments, cache="kernels"):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / cache)}
        subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True
        )

    def ours(analysis):
        shutil.rmtree(folder / "out", ignore_errors=True)
        python("-m", "infoshape_dask", analysis, "wings.csv", "-k", "3", "-o", "out", cache=analysis)

    header("command", "first run, s", "later runs, s", "the script, s", "ours / the script")
    for analysis in ("kmeans", "cluster", "hierarchical"):
        (first,), _ = race(lambda: ours(analysis), rounds=1, warm=False)  # noqa: B023
        (later, script), _ = race(lambda: ours(analysis), lambda: python("-c", SCRIPT), rounds=5)  # noqa: B023
        for labels in (
            pd.read_csv(folder / "out/specimens.csv")[analysis],
            pd.read_csv(folder / "peer.csv").label,
        ):
            assert adjusted_rand_index(labels.to_numpy(), cohort.group.values) > 0.9
        assert (folder / "out/report.html").exists()
        row(f"`infoshape {analysis}`", first, later, script, later / script)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
