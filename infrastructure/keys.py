"""The store's Ed25519 signing key. It is made on first use, or supplied by the operator, and never enters the log."""

import base64
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from mnemolog.domain.errors import Corrupt, Invalid, Unavailable
from mnemolog.infrastructure import disk_sync, private_files
from mnemolog.infrastructure.disk_errors import disk_errors

_MOST_PEM_BYTES = 2**16


class Signature(NamedTuple):
    key: str  # the public key, in base64
    value: str


class Keys:
    """Keys are named by their public halves. With `pem`, that key signs and nothing is written to the folder.

    A rotation stages the new key, records it in the log, and then promotes it, so a crash never loses the one in force.
    """

    def __init__(self, folder: Path, pem: bytes | str | None = None) -> None:
        self._folder = folder
        self._path = folder / "signing.pem"
        self._supplied = None if pem is None else _parse(pem)
        self._staged: dict[str, Any] = {}
        self._translated = partial(disk_errors, f"The keys in {folder} can't be used")

    @property
    def is_supplied(self) -> bool:
        return self._supplied is not None

    def public(self) -> str:
        """Return the public half of the key that signs. If there is no key yet, make one."""
        return _public(self._active() or self._create())

    def existing(self) -> str | None:
        """Return the public half of the key that signs, or None if there is no key yet."""
        return _public(key) if (key := self._active()) else None

    def require(self) -> None:
        """Raise if this process could not sign. A store in a folder can always make a key, so it never raises."""

    def holds(self, public: str) -> bool:
        return self._find(public) is not None

    def pem(self, public: str) -> bytes:
        """Return the private half of a key that `holds` has found."""
        return _pem(self._find(public))

    def sign(self, data: bytes, public: str | None = None) -> Signature:
        key = (self._active() or self._create()) if public is None else self._find(public)
        if key is None:
            raise Unavailable(f"The signing key {public} is not here, and may just have been rotated. Try again.")
        return Signature(_public(key), _text(key.sign(data)))

    def stage(self, pem: bytes | str | None = None) -> str:
        """Keep a new key, or the one given, ready for `promote`. Return its public half."""
        if self.is_supplied and pem is None:
            raise Invalid("This store's key is supplied by its operator, so the next one must be too. Give its PEM.")
        key = _generate() if pem is None else _parse(pem)
        if self.is_supplied:
            self._staged[_public(key)] = key
        else:
            self._write(key, self._staged_path(_public(key)))
        return _public(key)

    def promote(self, public: str, retired: Iterable[str]) -> None:
        """Make a staged key the one that signs, and destroy those before it."""
        if self.is_supplied:
            self._supplied = self._staged.pop(public, self._supplied)
            return
        with self._translated():
            with suppress(FileNotFoundError):  # another process has promoted it
                self._staged_path(public).replace(self._path)
            for old in retired:
                self._staged_path(old).unlink(missing_ok=True)
            self._sync_folders()

    def _active(self) -> Any:
        return self._supplied or self._load(self._path)

    def _find(self, public: str) -> Any:
        # The staged key is looked for first. If it is promoted between the two looks, the second then finds it.
        staged = self._staged.get(public) if self.is_supplied else self._load(self._staged_path(public))
        key = staged or self._active()
        return key if key and _public(key) == public else None

    def _staged_path(self, public: str) -> Path:
        return self._folder / f"next-{sha256(public.encode()).hexdigest()[:16]}.pem"

    def _load(self, path: Path) -> Any:
        try:
            with self._translated(), suppress(FileNotFoundError):
                return _parse(path.read_bytes())
        except Invalid:
            raise Corrupt(f"The signing key {path} is damaged. Restore it from a backup.") from None
        return None

    def _create(self) -> Any:
        self._write(_generate(), self._path)
        return self._active()

    def _write(self, key: Any, path: Path) -> None:
        with self._translated():
            private_files.make_folder(self._folder)
            # If another process was first, its key is the store's.
            private_files.write_once(path, _pem(key))
            self._sync_folders()

    def _sync_folders(self) -> None:
        for folder in (self._folder, self._folder.parent):
            disk_sync.sync(folder)


def is_signed(data: bytes, signature: Signature) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        key = Ed25519PublicKey.from_public_bytes(base64.b64decode(signature.key))
        key.verify(base64.b64decode(signature.value), data)
    except (InvalidSignature, ValueError):
        return False
    return True


def read_pem(path: Path, named_by: str) -> bytes:
    """Read a private key's file. `named_by` is the option or variable that gave its path."""
    try:
        with path.open("rb") as file:
            pem = file.read(_MOST_PEM_BYTES)
        _parse(pem := pem.decode(json.detect_encoding(pem), "replace").encode())  # PowerShell saves text as UTF-16
    except OSError as error:
        # The value is not quoted: by mistake it may be the key itself.
        raise Invalid(f"The file that {named_by} names can't be read ({error.strerror}). Give a key's path.") from None
    except Invalid as error:
        raise Invalid(f"{path}, which {named_by} names, holds no key. {error}") from None
    return pem


def public_of(pem: bytes | str) -> str:
    return _public(_parse(pem))


def _generate() -> Any:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    return Ed25519PrivateKey.generate()


def _parse(pem: bytes | str) -> Any:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        key = load_pem_private_key(pem.encode() if isinstance(pem, str) else pem, None)
        if isinstance(key, Ed25519PrivateKey):
            return key
    raise Invalid(
        "A signing key is an unencrypted Ed25519 private key in PEM, as from `openssl genpkey -algorithm ed25519`."
    )


def _pem(key: Any) -> bytes:
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    return bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))


def _public(key: Any) -> str:
    return _text(key.public_key().public_bytes_raw())


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
