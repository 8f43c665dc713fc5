"""Whole objects under one prefix of an S3 bucket."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from mnemolog.domain.errors import Invalid, Unavailable

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import S3Store

# With its retries, a small request gives up before PostgreSQL would cut off the lock holder who made it.
_SMALL_SECONDS = 4
_LARGE_SECONDS = 120
_PAGE_KEYS = 1000
_URL = re.compile(r"(?i:s3)://([A-Za-z0-9][\w.-]{1,254})((?:/(?!\.+(?:/|$))[\w.=+-]+)*)/?", re.ASCII)
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./-]*)?", re.ASCII)
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_IN_HEADERS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")
_CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_METADATA_ENDPOINT",),
)


class Address(NamedTuple):
    bucket: str
    prefix: str

    def under(self, name: str) -> "Address":
        return Address(self.bucket, f"{self.prefix}/{name}".lstrip("/"))

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")


def address_of(url: str, what: str) -> Address:
    if not (match := _URL.fullmatch(url)):
        raise Invalid(
            f"{what} must look like 's3://bucket/prefix', in letters, digits and . _ - = +. "
            "Give the endpoint and credentials in the AWS_* environment variables."
        )
    return Address(match[1], match[2].lstrip("/"))


class Bucket:
    """Reads and writes whole objects.

    No upload is multipart, because the parts of an unfinished one are hidden from listings, and so from erasure.
    """

    def __init__(self, address: Address) -> None:
        self.address = address
        _check_environment()
        try:
            with self._translated():
                self._small, self._large = _client(address, _SMALL_SECONDS), _client(address, _LARGE_SECONDS)
        except ImportError as error:
            raise Unavailable(
                f"S3 needs the `s3` extra ({error}). In a clone of Mnemolog, run: pip install '.[s3]'"
            ) from None

    def put(self, key: str, data: bytes) -> None:
        with self._translated():
            (self._small if len(data) < 1024 else self._large).put(key, data, use_multipart=False)

    def get(self, key: str) -> bytes | None:
        with self._translated(), suppress(FileNotFoundError):
            return bytes(self._large.get(key).bytes())
        return None

    def has(self, key: str) -> bool:
        with self._translated(), suppress(FileNotFoundError):
            self._small.head(key)
            return True
        return False

    def list(self, folder: str) -> Iterator["ObjectMeta"]:
        with self._translated():
            for page in self._small.list(folder, chunk_size=_PAGE_KEYS):
                yield from page

    def sizes(self, folder: str) -> dict[str, int]:
        return {found["path"]: found["size"] for found in self.list(folder)}

    def delete(self, keys: Iterable[str]) -> None:
        rest = iter(keys)
        while page := [*islice(rest, _PAGE_KEYS)]:
            with self._translated():
                self._large.delete(page)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """Raise `Unavailable` in our own words.

        The library's messages quote the endpoint and the server's reply, which may quote the access key.
        """
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            raise Unavailable(f"{self.address} can't be used: {_reason(error)}") from None


def _reason(error: Exception) -> str:
    text = str(error)
    status = re.search(r"status code: (\d{3})", text)
    if isinstance(error, FileNotFoundError) or "NoSuchBucket" in text:
        return "there is no such bucket. Create it, or check its name."
    if status and status[1] in ("401", "403"):
        return "access was refused. Check the credentials in the AWS_* variables, and the bucket's policy."
    what = f"the server answered with status {status[1]}" if status else "the request could not be made, or timed out"
    return f"{what}. Check AWS_ENDPOINT_URL, AWS_REGION and the network, and try again."


def _endpoint() -> str:
    return next(filter(None, map(os.environ.get, _ENDPOINTS)), "")


def _check_environment() -> None:
    """Check the AWS_* variables.

    The library would panic at a malformed value, and without credentials it would ask a metadata service.
    """
    if _endpoint() and not _ENDPOINT.fullmatch(_endpoint()):
        raise Invalid("AWS_ENDPOINT_URL must look like 'https://host:port', with no user or password in it.")
    for name in _IN_HEADERS:
        if not re.fullmatch("[!-~]*", os.environ.get(name, "")):
            raise Invalid(f"{name} holds a space, a line break or a character that is not ASCII. Set it again.")
    if not any(all(map(os.environ.get, names)) for names in _CREDENTIALS):
        raise Unavailable(
            "There are no credentials for S3. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the variables of a "
            "web identity or a container's role; for an instance's role, set AWS_METADATA_ENDPOINT."
        )


def _client(address: Address, seconds: int) -> "S3Store":
    from obstore.store import S3Store

    timeout = timedelta(seconds=seconds)
    return S3Store(
        address.bucket,
        prefix=address.prefix or None,
        client_options={"allow_http": _endpoint().startswith("http://"), "timeout": timeout},
        retry_config={"max_retries": 3, "retry_timeout": timeout, "backoff": {"max_backoff": timedelta(seconds=1)}},
    )
