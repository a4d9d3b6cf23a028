"""The keys that derive from a secret."""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from towpath.errors import ProjectError, StepError

# Sealed bytes are: format, key id, nonce, ciphertext, tag. The key id says which secret opens them.
_FORMAT = b"\x01"
_KEY_ID_BYTES = 8
_HEADER_BYTES = len(_FORMAT) + _KEY_ID_BYTES
_NONCE_BYTES = 12
_TAG_BYTES = 16
_DIGEST_BYTES = 16
_SECRET_BYTES = 32


class Keys:
    """A `purpose` keeps uses apart: what was digested or sealed for one means nothing under another."""

    def __init__(self, secret: str) -> None:
        key_id = _derive(secret, "key id")[:_KEY_ID_BYTES]
        self.fingerprint = key_id.hex()
        self._header = _FORMAT + key_id
        self._cipher = AESGCM(_derive(secret, "seal"))
        self._hasher = hashlib.blake2b(key=_derive(secret, "digest"), digest_size=_DIGEST_BYTES)

    def digest(self, purpose: str, *parts: bytes) -> str:
        """32 hex digits that nobody can compute, or test a guess against, without the secret."""
        hasher = self._hasher.copy()
        for part in (purpose.encode(), *parts):
            hasher.update(len(part).to_bytes(8))  # so that ("ab", "c") differs from ("a", "bc")
            hasher.update(part)
        return hasher.hexdigest()

    def seal(self, purpose: str, data: bytes) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return self._header + nonce + self._cipher.encrypt(nonce, data, self._header + purpose.encode())

    def has_sealed(self, sealed: bytes) -> bool:
        return sealed.startswith(self._header)

    def unseal(self, purpose: str, sealed: bytes) -> bytes:
        header, body = sealed[:_HEADER_BYTES], sealed[_HEADER_BYTES:]
        if len(body) < _NONCE_BYTES + _TAG_BYTES or not header.startswith(_FORMAT):
            raise StepError("unseal_failed", "encrypted data is cut short, or in a format newer than this Towpath")
        if header != self._header:
            raise ProjectError(
                f"the data was encrypted under another secret (fingerprint {header[len(_FORMAT) :].hex()}, "
                f"not {self.fingerprint}); set `secret` in towpath.yaml to the one that wrote it"
            )
        try:
            return self._cipher.decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], header + purpose.encode())
        except InvalidTag:
            raise StepError("unseal_failed", "encrypted data was altered, or belongs to something else") from None


def local_secret(state: Path) -> str:
    """The secret kept in a local project's state folder, made on first use."""
    path = state / "secret"
    try:
        if not path.exists():
            _create(path)
        secret = path.read_text(encoding="ascii", errors="replace").strip()
    except OSError as error:
        raise ProjectError(f"{path}: {error.strerror}; fix its permissions, or set `secret` in towpath.yaml") from None
    if len(secret) < _SECRET_BYTES:
        raise ProjectError(f"{path} is damaged; restore it, or delete {state} to start again without the stored data")
    return secret


def _create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".secret-") as draft:  # mode 600
        draft.write(secrets.token_urlsafe(_SECRET_BYTES) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        # A link appears whole and never replaces a file, so racing processes all read the winner's.
        with suppress(FileExistsError):
            os.link(draft.name, path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _derive(secret: str, use: str) -> bytes:
    return HKDF(SHA256(), length=32, salt=b"towpath/1", info=use.encode()).derive(secret.encode())
