"""S3 as its documentation has it, through a proxy on loopback that refuses, fails and dawdles as told."""

import http.client
import os
import threading
import time
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import boto3
import pytest

import infoshape_dask as isd
from infoshape_dask.errors import TryAgainError
from infoshape_dask.io import buckets
from infoshape_dask.io.listing import listed_files
from infoshape_dask.io.location import Location
from tests.s3 import free_port

KMEANS = {"kmeans": {"clusters": 2}}


def client():
    return boto3.Session().client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])


def refusal(code, status=403):
    return status, [], f"<Error><Code>{code}</Code></Error>".encode()


@pytest.fixture
def proxy(s3, s3_server, monkeypatch):
    """A server in front of S3. Its `alter(request, response)` gives the response, and `seen` has the requests."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.seen.append(self)
            upstream = http.client.HTTPConnection("127.0.0.1", s3_server)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            upstream.request(self.command, self.path, body, dict(self.headers))
            got = upstream.getresponse()
            status, headers, content = server.alter(self, (got.status, got.getheaders(), got.read()))
            self.send_response_only(status)
            for header in headers or [("Content-Length", len(content))]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content * (self.command != "HEAD"))

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.alter = [], lambda _, response: response
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", server.url)
        yield server
        server.shutdown()


@pytest.fixture
def keyless(s3, proxy, monkeypatch, tmp_path):
    """A public file in the bucket, and no credentials anywhere."""
    client().put_object(Bucket=urlsplit(s3).netloc, Key="file", Body=b"content", ACL="public-read")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ALLOW_HTTP", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".aws").mkdir()
    return Location(s3) / "file"


def test_folders_made_in_the_console_are_folders(s3):
    for key in ("out/", "in/", "in/empty/", "in/2024/"):
        client().put_object(Bucket=urlsplit(s3).netloc, Key=key, Body=b"")
    isd.export(isd.simulate(20), f"{s3}/in/2024/a.tps")
    for pattern in ("in/**/*", "in/2024/*", "in/2024"):
        assert list(listed_files(f"{s3}/{pattern}")) == [Location(f"{s3}/in/2024/a.tps")]
    job = {"input": f"{s3}/in/**/*", "output": f"{s3}/out/", "analyses": KMEANS}
    assert isd.run(job)["kmeans"].sizes["specimen"] == 20


@pytest.mark.parametrize("name", ["wings.tps", "wings.export"])
def test_a_job_reads_a_file_from_a_bucket_that_it_may_not_list(s3, proxy, tmp_path, name):
    isd.export(isd.simulate(20), tmp_path / "wings.tps")
    (Location(s3) / name).write((tmp_path / "wings.tps").read_bytes())
    proxy.alter = lambda request, response: (
        refusal("AccessDenied") if response[0] == 404 or "list-type" in request.path else response
    )
    job = {"input": f"{s3}/{name}", "output": tmp_path / "out", "analyses": KMEANS}
    assert isd.run(job)["kmeans"].sizes["specimen"] == 20
    with pytest.raises(isd.InfoshapeError, match="cannot list"):
        isd.read_landmarks(f"{s3}/*.tps")


def test_other_refusals_never_pass_for_a_missing_file(s3, proxy):
    proxy.alter = lambda *_: refusal("InvalidAccessKeyId")
    with pytest.raises(isd.InfoshapeError, match="InvalidAccessKeyId"):
        (Location(s3) / "file").read()
    proxy.alter = lambda request, response: (
        response if "list-type" in request.path else refusal("AccessDenied")
    )
    with pytest.raises(isd.InfoshapeError, match="AccessDenied"):
        (Location(s3) / "file").read()


def test_a_put_that_succeeds_but_answers_500_counts_for_its_writer_alone(s3, proxy):
    proxy.alter = lambda _, response: refusal("InternalError", 500) if len(proxy.seen) == 1 else response
    assert [(Location(s3) / "claim").create(b"the same") for _ in range(2)] == [True, False]
    assert [request.command for request in proxy.seen[:2]] == ["PUT", "PUT"]


def test_a_store_that_fails_or_is_away_may_be_tried_again(s3, proxy, monkeypatch):
    monkeypatch.setattr(buckets, "_PATIENCE", timedelta(seconds=0.2))
    proxy.alter = lambda *_: refusal("SlowDown", 503)
    with pytest.raises(TryAgainError, match="SlowDown"):
        (Location(s3) / "file").read()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(TryAgainError):
        Location(f"{s3}-away/file").write(b"content")


@pytest.mark.slow
def test_a_transfer_may_take_longer_than_the_librarys_own_limit(s3, proxy):
    proxy.alter = lambda _, response: time.sleep(35) or response
    (Location(s3) / "file").write(b"content")
    assert len(proxy.seen) == 1


@pytest.mark.parametrize("profile", [None, "lab"])
def test_profiles_give_keys_a_region_and_an_endpoint(keyless, proxy, monkeypatch, tmp_path, profile):
    section = profile or "default"
    keys = f"[{section}]\naws_access_key_id = key-of-{section}\naws_secret_access_key = dummy\n"
    (tmp_path / ".aws/credentials").write_text(keys)
    heading = f"profile {profile}" if profile else section
    (tmp_path / ".aws/config").write_text(f"[{heading}]\nregion = eu-north-1\nendpoint_url = {proxy.url}\n")
    if profile:
        monkeypatch.setenv("AWS_PROFILE", profile)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    # Checked before any request, which without an endpoint would leave this machine.
    assert buckets.connect("s3", keyless.parent.name).config["endpoint"] == proxy.url
    assert keyless.read() == b"content"
    assert all(
        part in proxy.seen[-1].headers["Authorization"] for part in (f"key-of-{section}", "eu-north-1")
    )


def test_without_credentials_the_message_says_what_to_set(keyless, proxy, monkeypatch):
    with pytest.raises(isd.InfoshapeError, match="AWS_SKIP_SIGNATURE=true"):
        keyless.read()
    with monkeypatch.context() as patch:
        patch.setenv("AWS_PROFILE", "absent")
        with pytest.raises(isd.InfoshapeError, match=r"absent.*AWS_PROFILE"):
            keyless.read()
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    assert keyless.read() == b"content"
    assert "Authorization" not in proxy.seen[-1].headers


def test_the_failure_to_find_a_machines_role_is_explained():
    error = OSError("Generic S3 error: Error performing PUT http://127.0.0.1:1/latest/api/token in 60s")
    assert "AWS_SKIP_SIGNATURE=true" in buckets.gist(error)
