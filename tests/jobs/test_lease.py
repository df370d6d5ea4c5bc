import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import pytest

from infoshape_dask.io.lease import Lease, LeaseHeld, LeaseLost
from infoshape_dask.io.location import Location

HOLDER = """
import sys
from infoshape_dask.io.location import Location
from infoshape_dask.io.lease import Lease
with Lease(Location(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    with dask.config.set({"infoshape.lease-seconds": 3}):
        yield Location(tmp_path if request.param == "disk" else request.getfixturevalue("s3")) / "claims"


def test_of_racing_claimants_exactly_one_wins_each_number(folder):
    with dask.config.set({"infoshape.lease-seconds": 600}), ThreadPoolExecutor(6) as pool:
        # The S3 test server checks for a key and stores it in two steps, so only a disk is raced hard.
        racing = pool.map if folder.path else map
        for number in range(1, 30 if folder.path else 3):
            leases = [Lease(folder) for _ in range(6)]
            assert sum(racing(Lease.try_acquire, leases)) == 1
            assert max(lease.number for lease in leases) == number
            for lease in leases:
                lease.release()


def test_a_renewed_lease_is_refused_and_a_killed_holders_is_taken_at_once(folder):
    command = [sys.executable, "-c", HOLDER, str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with (
            dask.config.set({"infoshape.lease-seconds": 30}),
            pytest.raises(LeaseHeld, match=str(holder.pid)),
        ):
            Lease(folder).acquire()
        holder.kill()
    successor = Lease(folder)
    assert successor.try_acquire()
    successor.release()


@pytest.mark.parametrize("claim", [json.dumps({"host": "far", "pid": 2**22, "pid_space": "far"}), ""])
def test_a_claim_from_elsewhere_is_respected_until_it_has_stood_still(folder, claim):
    (folder / "1").write(claim.encode())
    start = time.monotonic()
    with dask.config.set({"infoshape.lease-seconds": 0.5}), Lease(folder) as lease:
        assert lease.number == 2
        assert time.monotonic() - start >= 0.5


def test_a_holder_learns_that_it_was_taken_over(folder):
    with Lease(folder) as lease:
        lease.check()
        (folder / "2").write(b"{}")
        assert lease.lost.wait(30)
        with pytest.raises(LeaseLost):
            lease.check()
    assert (folder / "2").read() == b"{}"
