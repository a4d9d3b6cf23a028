"""Large parts, stored under their SHA-256 in a folder or a bucket."""

import asyncio
import contextlib
import hashlib
import logging
import math
import os
import re
import uuid
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar
from urllib.parse import urlsplit

from cachetools import LRUCache

from towpath.connectors.patience import patiently
from towpath.errors import ProjectError, StepError, UnreachableError

RAW_DAYS = 30  # outlasts an ingress topic, a dead letter and its redrive, end to end

_CACHE_BYTES = 32 * 2**20
_TIMEOUT = timedelta(seconds=60)
_CONNECT_TIMEOUT = timedelta(seconds=5)
_HASH = re.compile(r"[0-9a-f]{64}")
_RAW_KEY = re.compile(r"raw/v1/[0-9a-f]{2}/(?:[0-9a-f]{64}|\.[0-9a-f]{32}\.draft)")
_PROBE = b"towpath"

T = TypeVar("T")

# With none of its sets complete, obstore would ask the machine's metadata address for credentials.
_CREDENTIALS: dict[str, list[dict[str, str]]] = {
    "s3": [
        {"access_key_id": "AWS_ACCESS_KEY_ID", "secret_access_key": "AWS_SECRET_ACCESS_KEY"},
        {"web_identity_token_file": "AWS_WEB_IDENTITY_TOKEN_FILE", "role_arn": "AWS_ROLE_ARN"},
    ],
    "gs": [
        {"application_credentials": "GOOGLE_APPLICATION_CREDENTIALS"},
        {"service_account": "GOOGLE_SERVICE_ACCOUNT"},
        {"service_account_key": "GOOGLE_SERVICE_ACCOUNT_KEY"},
    ],
}


class Place(Protocol):
    """A write is whole and durable, or leaves what was there."""

    async def write(self, key: str, data: bytes) -> None: ...

    async def read(self, key: str) -> bytes | None: ...

    async def keys(self, folder: str) -> list[str]: ...

    async def older(self, folder: str, than_s: float) -> list[str]:
        """The keys that were last written before this Unix time."""

    async def delete(self, key: str) -> None: ...


class Blobs:
    def __init__(self, location: str, cache_bytes: int = _CACHE_BYTES, *, under: str = "") -> None:
        self._location, self._under = location, under
        self._place = open_place(location)
        self._cache: LRUCache[str, bytes] = LRUCache(cache_bytes, getsizeof=len)

    @cached_property
    def raw(self) -> "Blobs":
        """For input that is encrypted but not tokenised. No audit record refers to it, so it can be deleted."""
        return Blobs(self._location, cache_bytes=0, under="raw/")

    async def expire_raw(self, now_ms: int) -> None:
        """A fault is only logged: the next call finds the same blobs, and no run waits for this."""
        place = self.raw._place
        try:
            for key in await place.older("raw/v1", now_ms / 1000 - timedelta(RAW_DAYS).total_seconds()):
                if _RAW_KEY.fullmatch(key):  # the place may hold its owner's files too
                    await place.delete(key)
        except UnreachableError as error:
            logging.getLogger("towpath").warning("old raw input could not be listed or deleted: %s", error)

    async def delete(self, hash: str) -> None:
        if _HASH.fullmatch(hash):
            await patiently(lambda: self._place.delete(self._key(hash)))

    async def put(self, data: bytes) -> str:
        """The hash, once the blob is durable. It is written even if present, which renews its age."""
        hash = hashlib.sha256(data).hexdigest()
        await patiently(lambda: self._place.write(self._key(hash), data))
        self._remember(hash, data)
        return hash

    async def get(self, hash: str) -> bytes:
        if hash in self._cache:
            return self._cache[hash]
        if not _HASH.fullmatch(hash):
            raise StepError("blob_missing", "a blob reference is not a SHA-256 hash")
        data = await patiently(lambda: self._place.read(self._key(hash)))
        if data is None:
            raise StepError("blob_missing", f"blob {hash} is not in {self._location}; all workers must share `blobs`")
        if hashlib.sha256(data).hexdigest() != hash:
            raise StepError("blob_corrupt", f"blob {hash} in {self._location} does not match its hash; restore it")
        self._remember(hash, data)
        return data

    async def check(self) -> None:
        """Writes and reads once, without waiting, so that a wrong location is reported at start."""
        key = self._key(hashlib.sha256(_PROBE).hexdigest())
        await self._place.write(key, _PROBE)
        if await self._place.read(key) != _PROBE:
            raise ProjectError(f"blobs: {self._location} does not return what was written to it; choose another place")

    def _remember(self, hash: str, data: bytes) -> None:
        if len(data) <= self._cache.maxsize:
            self._cache[hash] = data

    def _key(self, hash: str) -> str:
        return f"{self._under}v1/{hash[:2]}/{hash}"


def open_place(location: str) -> Place:
    scheme, separator, rest = location.partition("://")
    if not separator or scheme == "file":
        return _Folder(Path(rest if separator else location).expanduser().absolute())
    if scheme == "memory":
        return _Memory()
    if scheme in _CREDENTIALS:
        return _Bucket(location)
    raise ProjectError(f"blobs: {scheme}:// is not supported; give a folder, s3://BUCKET/PATH or gs://BUCKET/PATH")


class _Memory:
    """Uses no thread, so that a seeded run repeats exactly."""

    def __init__(self) -> None:
        self._blobs: dict[str, bytes] = {}

    async def write(self, key: str, data: bytes) -> None:
        self._blobs[key] = data

    async def read(self, key: str) -> bytes | None:
        return self._blobs.get(key)

    async def keys(self, folder: str) -> list[str]:
        return [key for key in self._blobs if key.startswith(f"{folder}/")]

    async def older(self, folder: str, than_s: float) -> list[str]:
        return []  # they end with the process

    async def delete(self, key: str) -> None:
        self._blobs.pop(key, None)


class _Folder:
    """Not obstore's LocalStore, which has no way to ask for fsync."""

    def __init__(self, root: Path) -> None:
        self._root = root

    async def write(self, key: str, data: bytes) -> None:
        await self._in_thread(lambda: self._write(self._root / key, data))

    async def read(self, key: str) -> bytes | None:
        def found() -> bytes | None:
            with contextlib.suppress(FileNotFoundError):
                return (self._root / key).read_bytes()
            return None

        return await self._in_thread(found)

    async def keys(self, folder: str) -> list[str]:
        return [key for key in await self.older(folder, math.inf) if not key.endswith(".draft")]

    async def older(self, folder: str, than_s: float) -> list[str]:
        """With the drafts that a crash left."""

        def old() -> list[str]:
            found = []
            for path in (self._root / folder).rglob("*"):
                with contextlib.suppress(FileNotFoundError):  # another worker was first
                    if path.is_file() and path.stat().st_mtime < than_s:
                        found.append(path.relative_to(self._root).as_posix())
            return found

        return await self._in_thread(old)

    async def delete(self, key: str) -> None:
        await self._in_thread(lambda: (self._root / key).unlink(missing_ok=True))

    async def _in_thread(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(work)
        except OSError as error:
            problem = f"cannot use {self._root} ({error.strerror})"
            raise UnreachableError(f"blobs: {problem}; fix the folder, or set `blobs`") from None

    def _write(self, path: Path, data: bytes) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}.draft")
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        # The new name, and the folders that may have been made for it, must survive a power cut too.
        for folder in (self._root / one for one in path.relative_to(self._root).parents):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class _Bucket:
    def __init__(self, location: str) -> None:
        url = urlsplit(location)
        if not url.netloc or "@" in url.netloc or url.query not in ("", "identity=machine"):
            raise ProjectError(f"blobs: write {url.scheme}://BUCKET/PATH, with no option but ?identity=machine")
        self._url = location.partition("?")[0]
        config: Any = {} if url.query else _credentials(url.scheme)
        if url.scheme == "s3" and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
            config["endpoint"] = endpoint
        # Client options replace those that obstore would read from the environment.
        allow_http = os.environ.get("AWS_ALLOW_HTTP" if url.scheme == "s3" else "GOOGLE_ALLOW_HTTP") in ("true", "1")

        from obstore.exceptions import BaseError
        from obstore.store import from_url

        try:
            self._store = from_url(
                self._url,
                config=config,
                client_options={"timeout": _TIMEOUT, "connect_timeout": _CONNECT_TIMEOUT, "allow_http": allow_http},
                retry_config={"max_retries": 0},  # `patiently` decides how long to wait
            )
        except (BaseError, ValueError):
            # The library's message can quote a key file.
            raise ProjectError(f"blobs: cannot set up {self._url}; check the credentials in the environment") from None

    async def write(self, key: str, data: bytes) -> None:
        with self._guarded():
            await self._store.put_async(key, data, use_multipart=False)

    async def read(self, key: str) -> bytes | None:
        with self._guarded():
            try:
                return bytes(await (await self._store.get_async(key)).bytes_async())
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                return None

    async def keys(self, folder: str) -> list[str]:
        return await self.older(folder, math.inf)

    async def older(self, folder: str, than_s: float) -> list[str]:
        with self._guarded():
            pages = self._store.list(folder)
            return [one["path"] async for page in pages for one in page if one["last_modified"].timestamp() < than_s]

    async def delete(self, key: str) -> None:
        with self._guarded(), contextlib.suppress(FileNotFoundError):
            await self._store.delete_async(key)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError

        try:
            yield
            return
        except (PermissionDeniedError, UnauthenticatedError):
            problem = f"{self._url} refuses our credentials; grant them read and write access"
        except FileNotFoundError:
            problem = f"the bucket of {self._url} does not exist; create it, or fix `blobs`"
        except (BaseError, OSError):
            problem = f"{self._url} is unreachable; check the network, the endpoint and the region"
        raise UnreachableError(f"blobs: {problem}") from None


def _credentials(scheme: str) -> dict[str, str]:
    for variables in _CREDENTIALS[scheme]:
        if all(os.environ.get(name) for name in variables.values()):
            return {option: os.environ[name] for option, name in variables.items()}
    raise ProjectError(
        f"blobs: no credentials for {scheme}://; set {' and '.join(_CREDENTIALS[scheme][0].values())}, "
        "or add ?identity=machine to the location to use the machine's own identity"
    )
