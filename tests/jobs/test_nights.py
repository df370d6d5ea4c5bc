"""A dated job that is left alone while its input grows."""

import re
import signal
import subprocess
import sys

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import infoshape_dask as isd
from infoshape_dask.analyses.clustering.predict import Predict
from infoshape_dask.cohorts.reading import Read, read_cohort
from infoshape_dask.io.contents import contents
from infoshape_dask.io.location import Location
from infoshape_dask.jobs import series
from infoshape_dask.jobs.belongings import lease_on
from infoshape_dask.jobs.parsed import Archive
from infoshape_dask.jobs.record import Record
from tests.io import samples
from tests.jobs.commands import infoshape, job_file, victim
from tests.jobs.service.harness import until
from tests.s3 import free_port

BASE = np.random.default_rng(0).uniform(10, 90, (8, 2))
SPECIES = BASE + np.random.default_rng(1).normal(0, 4, (4, 8, 2))


@pytest.fixture(scope="module")
def request_log(tmp_path_factory):
    return tmp_path_factory.mktemp("s3") / "requests.log"


@pytest.fixture(scope="module")
def s3_server(request_log):
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with request_log.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            until(lambda: "Running on" in request_log.read_text())
            yield port
        finally:
            server.kill()


class Lab:
    """A folder of incoming files, and the job that reads it every night."""

    def __init__(self, base, monkeypatch, **job):
        self.incoming, self.results, self.monkeypatch = base / "incoming", base / "results", monkeypatch
        self.job = {"input": self.incoming.url, "output": f"{self.results}/{{date}}", **job}

    def deliver(self, name, *counts):
        """A file with so many specimens of each species."""
        kinds = np.repeat(np.arange(len(counts)), counts)
        noise = np.random.default_rng(list(name.encode())).normal(0, 0.3, (len(kinds), 8, 2))
        ids = [f"{'abcd'[kind]}{name}x{number}" for number, kind in enumerate(kinds)]
        (self.incoming / f"{name}.tps").write(samples.tps((SPECIES[kinds] + noise).round(3), ids).encode())

    def set_date(self, day):
        self.monkeypatch.setattr(series, "today", lambda: f"2031-05-{day:02}")
        self.monkeypatch.setenv("VICTIM_DATE", series.today())

    def night(self, day, **changes):
        self.set_date(day)
        return isd.run(self.job | changes)

    def latest(self):
        return (self.results / "latest").read().decode().strip()

    def days(self):
        return [name[8:] for name in self.results.names() if name.startswith("2031")]


def numbers_of(result):
    pairs = {(name[0], label) for name, label in result.label.to_series().items()}
    assert len(pairs) == len(dict(pairs))
    return dict(pairs)


def test_numbers_last_and_old_outputs_go(base, monkeypatch, tmp_path):
    lab = Lab(base, monkeypatch, analyses={"kmeans": {"clusters": 3}}, keep=1)
    lab.deliver("1", 12, 11, 10)
    first = numbers_of(lab.night(1)["kmeans"])
    (lab.results / "2031-05-01/notes.txt").write(b"mine")

    lab.deliver("2", 0, 3, 9)
    lab.set_date(2)
    assert victim(job_file(tmp_path, lab.job), stage="K-means").wait() == -signal.SIGKILL
    assert lab.latest() == "2031-05-01"
    second = lab.night(3)
    assert (second.output.name, lab.latest(), second.record.attempts) == ("2031-05-02", "2031-05-02", 2)
    assert numbers_of(second["kmeans"]) == first == {"a": 0, "b": 1, "c": 2}
    assert "none moved" in second.record.findings()
    assert list((lab.results / "2031-05-01").files()) == ["notes.txt"]

    (lab.incoming / "3.tps").write(b"LM=8\n1 2\n")
    lab.set_date(4)
    assert "3.tps" in infoshape("run", job_file(tmp_path, lab.job), status=1)
    assert lab.latest() == "2031-05-02"
    for number in "345":
        lab.deliver(number, 0, 9, 0)
        lab.night(4)
    assert (lab.days(), lab.latest()) == (["01", "04.3"], "2031-05-04.3")

    # Repairing it needs no earlier run.
    (lab.results / "2031-05-04.3/result.zarr/kmeans").delete()
    assert numbers_of(lab.night(5)["kmeans"]) == first
    with (lab.results / "2031-05-04.3/specimens.csv").open() as file:
        table = pd.read_csv(file)
    assert (table.kmeans != table.kmeans_previous).sum() == (table.kmeans_previous == -1).sum() == 9
    assert isd.load(lab.results / "latest/result.zarr/kmeans").sizes["specimen"] == 72


def test_pruning_spares_a_run_that_is_alive_or_read(tmp_path, monkeypatch):
    lab = Lab(Location(tmp_path), monkeypatch, analyses={"kmeans": {"clusters": 2}})
    for day in (1, 2, 3):
        lab.deliver(str(day), 5, 5)
        lab.night(day)
    (lab.results / "2031-05-03.2/.infoshape/imports/chunk").write(b"of a killed import")
    analyses = {"kmeans": {"clusters": 2, "like": f"{lab.results}/2031-05-01"}}
    with dask.config.set({"infoshape.lease-seconds": 3}), lease_on(lab.results / "2031-05-02"):
        lab.night(4, analyses=analyses, keep=1)
    assert lab.days() == ["01", "02", "04"]


def test_a_night_asks_the_bucket_only_for_what_is_new(s3, request_log, monkeypatch):
    lab = Lab(Location(s3), monkeypatch, analyses={})

    def files_asked_for(day):
        start = len(request_log.read_text())
        lab.night(day)
        return set(re.findall(r"(?:GET|HEAD) /[\w-]+/incoming/?(\S*)", request_log.read_text()[start:]))

    for number in range(12):
        lab.deliver(str(number), 2)
    assert len(files_asked_for(1)) >= 12
    assert files_asked_for(2) == set()
    lab.deliver("12", 2)
    lab.deliver("3", 4)
    (lab.incoming / "5.tps").delete()
    assert {name.partition("/")[0] for name in files_asked_for(3)} == {"12.tps", "3.tps"}
    fresh = lab.night(3, output=f"{s3}/fresh")
    xr.testing.assert_identical(lab.night(3).cohort.compute(), fresh.cohort.compute())


@pytest.mark.parametrize("name", samples.ALL)
def test_a_file_from_the_archive_is_the_file_as_parsed(name, tmp_path, monkeypatch):
    content = samples.ALL[name][0]
    file = Location(tmp_path / name)
    file.write(content.encode() if isinstance(content, str) else content)
    archive = Archive(Location(tmp_path / "parsed.zip"), contents([file], {}))
    options = Read(dim=samples.ALL[name][1].shape[-1])
    expected = read_cohort(file, options)
    read_cohort(file, options, archive.parse)
    monkeypatch.setattr("infoshape_dask.jobs.parsed.each_file", None)
    xr.testing.assert_identical(read_cohort(file, options, archive.parse), expected)


def test_a_damaged_archive_is_made_again(tmp_path, monkeypatch):
    lab = Lab(Location(tmp_path), monkeypatch, analyses={})
    lab.deliver("1", 30)
    lab.night(1)
    for day, damage in enumerate([lambda raw: raw[:1500] + b"x" + raw[1501:], lambda raw: raw[:100]], 2):
        (archive,) = tmp_path.rglob("parsed.zip")
        archive.write_bytes(damage(archive.read_bytes()))
        lab.deliver(str(day), 1)
        xr.testing.assert_equal(lab.night(day).cohort, lab.night(day, output=tmp_path / str(day)).cohort)


def test_predict_computes_only_what_has_arrived(base, monkeypatch):
    if base.path:  # as for a large cohort: many blocks, and lazy ids and columns
        monkeypatch.setattr("infoshape_dask.schema.INDEXED_SPECIMENS", 10)
        monkeypatch.setitem(dask.config.config, "infoshape", {"held-specimens": 0, "block-bytes": 1024})
    training = Lab(base / "training", monkeypatch, analyses={"kmeans": {"clusters": 3}})
    training.deliver("1", 12, 11, 10)
    training.night(1)
    lab = Lab(base, monkeypatch, analyses={"predict": {"model": f"{training.results}/latest"}})
    run, computed = Predict.run, []
    monkeypatch.setattr(
        Predict,
        "run",
        lambda self, cohort, job: computed.append(cohort.sizes["specimen"]) or run(self, cohort, job),
    )
    lab.deliver("2", 4, 4, 4)
    lab.deliver("4", 1, 1, 1)
    lab.night(1)
    lab.deliver("3", 0, 2, 0)
    lab.deliver("4", 0, 0, 0, 1)
    grown, fresh = lab.night(2), lab.night(2, output=f"{base}/fresh")
    xr.testing.assert_equal(grown["predict"], fresh["predict"])
    assert (grown.output / "specimens.csv").read() == (fresh.output / "specimens.csv").read()
    training.deliver("2", 1, 1, 1)
    training.night(2)
    lab.night(3)
    assert computed == [15, 3, 15, 15]


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_a_month_with_kills_ends_as_one_without(base, monkeypatch, tmp_path):
    job = {"analyses": {"cluster": {"max_clusters": 6}}, "keep": 3}
    calm, stormy = (Lab(base / name, monkeypatch, **job) for name in ("calm", "stormy"))
    known, stored = {}, []
    for day in range(1, 31):
        # The smallest species overtakes the others.
        counts = (105, 100, 95) if day == 1 else (0, 0, 0, 30) if day == 10 else (0, 1, 2)
        for lab in (calm, stormy):
            lab.deliver(str(day), *counts)
            lab.set_date(day)
            if day == 15:
                (lab.incoming / "bad.tps").write(b"LM=8\n1 2\n")
                infoshape("run", job_file(tmp_path, lab.job), status=1)
                assert lab.latest() == "2031-05-14"
                lab.deliver("bad", 1)
        if day % 3 == 0:
            killed = victim(job_file(tmp_path, stormy.job), stage="", count=day + day // 3)
            assert killed.wait() == -signal.SIGKILL
        expected, found = calm.night(day), stormy.night(day)
        xr.testing.assert_equal(found["cluster"], expected["cluster"])
        assert known.items() <= (known := numbers_of(found["cluster"])).items()
        assert ("Cluster 3 (30 specimens) has appeared" in found.record.findings()) == (day == 10)
        stored.append(sum(size for size, _ in stormy.results.files().values()))
    assert (stormy.days(), Record.read(found.output).previous) == (["28", "29", "30"], "2031-05-29")
    assert stored[-1] < 1.5 * stored[3]
