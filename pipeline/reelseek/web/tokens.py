"""Make a user's token for an index, from a secret that only that user can read."""

import hmac
import os
import secrets
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

SECRET_BYTES = 32


def secret_path() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "reelseek", "serve-secret")


def derive(secret: bytes, purpose: str) -> str:
    """Give a key for one purpose, which tells nothing of the secret or of its other keys."""
    return hmac.digest(secret, os.fsencode(purpose), "sha256")[:20].hex()


def own_token(index: str) -> str:
    """Give the same token at every start. It opens this index and no other."""
    try:
        secret = _kept_secret(secret_path())
    except OSError as error:
        warnings.warn(
            f"cannot keep a secret in {secret_path()} ({error.strerror or error}), so this link ends with this "
            "server; set XDG_STATE_HOME or REELSEEK_TOKEN for one that lasts",
            stacklevel=2,
        )
        secret = secrets.token_bytes(SECRET_BYTES)
    return derive(secret, index)


def _kept_secret(path: Path) -> bytes:
    if secret := _read_private(path):
        return secret
    if os.path.lexists(path) and not _read_private(path):
        path.unlink()
        warnings.warn(f"{path} was damaged or open to other users, so earlier links no longer work", stacklevel=3)
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:  # its mode is 0600
        draft.write(secrets.token_bytes(SECRET_BYTES))
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):  # another server was first, and its secret stands
            os.link(draft.name, path)
    if secret := _read_private(path):
        return secret
    raise PermissionError("its file system keeps no file private")


def _read_private(path: Path) -> bytes | None:
    """Give the secret, if it is whole and no other user can have read or chosen it."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_uid == os.geteuid() and not status.st_mode & 0o077 and status.st_size == SECRET_BYTES:
            return file.read()
    return None
