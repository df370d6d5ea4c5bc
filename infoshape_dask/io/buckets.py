"""Connections to object stores: their credentials, their patience, and what their refusals mean."""

import io
import os
import re
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.extras import require

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_PATIENCE = timedelta(seconds=60)  # with a store that is away, which must not end a long job
# For a whole request. Sixteen threads that share 10 Mbit/s need over three minutes for a tile each.
_TIMEOUT = "15m"
_CLIENT_OPTIONS = (
    "allow_http", "allow_invalid_certificates", "connect_timeout", "http1_only", "pool_idle_timeout",
    "pool_max_idle_per_host", "proxy_ca_certificate", "proxy_excludes", "proxy_url", "timeout", "user_agent",
)  # fmt: skip
_CREDENTIALS = (
    "Give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; "
    "for a public bucket, AWS_SKIP_SIGNATURE=true"
)
_ROLE_REQUEST = re.compile("/latest/(api/token|meta-data)")
_ROLES = (
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)


@cache
def connect(scheme: str, name: str) -> "ObjectStore":
    """A bucket. Each process builds its own from its environment, so that credentials never enter a graph."""
    from obstore.store import from_url

    settings = _s3_settings() if scheme == "s3" else {}
    # Giving any of these would discard those in the environment, so they are passed on.
    prefix = {"s3": "AWS_", "gs": "GOOGLE_"}.get(scheme, "AZURE_")
    client: Any = {"timeout": _TIMEOUT}
    client |= {key: value for key in _CLIENT_OPTIONS if (value := os.environ.get(prefix + key.upper()))}
    endpoint = settings.get("endpoint") or _from_environment("AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    if scheme == "s3" and endpoint.startswith("http://") and "AWS_ALLOW_HTTP" not in os.environ:
        client["allow_http"] = True  # whoever wrote that address has asked for it
    backoff: Any = {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=3), "base": 2}
    retries: Any = {"backoff": backoff, "max_retries": 1000, "retry_timeout": _PATIENCE}
    store: ObjectStore = from_url(
        f"{scheme}://{name}", client_options=client, retry_config=retries, **settings
    )
    return store


def _from_environment(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def _s3_settings() -> dict[str, Any]:
    """What obstore does not find by itself: the profiles of AWS's own tools, which rank below keys and roles."""
    if _from_environment("AWS_ACCESS_KEY_ID", *_ROLES) or _is_set("AWS_SKIP_SIGNATURE"):
        return {}
    file = Path(os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")).expanduser()
    if not _from_environment("AWS_PROFILE") and not file.is_file():
        if _is_set("AWS_EC2_METADATA_DISABLED"):
            raise InfoshapeError(f"there are no credentials for S3. {_CREDENTIALS}")
        return {}
    sessions, errors = require("botocore.session", "aws"), require("botocore.exceptions", "aws")
    try:
        session = sessions.Session()
        credentials, profile = session.get_credentials(), session.get_scoped_config()
    except errors.BotoCoreError as error:
        raise InfoshapeError(f"{error}. {_CREDENTIALS}") from None
    if credentials is None:
        raise InfoshapeError(f"the AWS profile has no credentials. {_CREDENTIALS}")

    def current() -> dict[str, Any]:
        keys = credentials.get_frozen_credentials()  # which botocore renews as they expire
        expiry = datetime.now(UTC) + timedelta(minutes=10)
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": expiry,
        }

    settings: dict[str, Any] = {"credential_provider": current}
    if "region" in profile and not _from_environment("AWS_REGION", "AWS_DEFAULT_REGION"):
        settings["region"] = profile["region"]
    if "endpoint_url" in profile and not _from_environment("AWS_ENDPOINT_URL", "AWS_ENDPOINT"):
        settings["endpoint"] = profile["endpoint_url"]
    return settings


def _is_set(name: str) -> bool:
    return os.environ.get(name, "").lower() in ("true", "1", "yes", "on")


def gist(error: Exception) -> str:
    """A store's refusal in one line. Its body can repeat the request's keys, so only the code is kept of that."""
    text = str(error)
    if _ROLE_REQUEST.search(text):
        return f"there are no credentials for S3, and this machine has no role. {_CREDENTIALS}"
    code = re.search(r"<Code>(\w+)</Code>", text)
    return re.split(r"[<\n]", text)[0].strip() + (f" {code[1]}" if code else "")


def may_pass(error: Exception) -> bool:
    """Whether the store was away, slow or failing, and did not refuse the request itself."""
    text = str(error)
    trouble = re.search(
        r"error sending request|timed out|body error|status code: (5\d\d|429)", text, re.IGNORECASE
    )
    return bool(trouble) and not _ROLE_REQUEST.search(text)


class RemoteFile(io.RawIOBase):
    """An object as a Python stream, which obstore's own reader is not."""

    def __init__(self, bucket: "ObjectStore", key: str) -> None:
        from obstore import open_reader

        self._file = open_reader(bucket, key)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        piece = memoryview(self._file.read(len(buffer)))
        buffer[: len(piece)] = piece
        return len(piece)
