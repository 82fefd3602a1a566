"""Tell an object store's address from a local path."""

import os
import re

from reelseek.errors import UsageError

SCHEMES = ("s3", "gs", "az")

Location = str | os.PathLike[str]


def is_remote(location: str) -> bool:
    return location.partition("://")[0].lower() in SCHEMES and "://" in location


def canonical_address(location: str) -> str:
    """Return one spelling per object. The key is taken literally, as the stores' own tools take it."""
    scheme, _, rest = location.partition("://")
    bucket, _, key = rest.partition("/")
    # Neither message repeats the address, which may hold a password or a signature.
    if not re.fullmatch(r"\w[\w.-]*", bucket, re.ASCII):
        raise UsageError(
            f"an address must be {scheme}://BUCKET/PATH, with credentials in the environment and not in it"
        )
    if re.search(r"[?&](x-amz-\w+|x-goog-\w+|sig|signature|awsaccesskeyid)=", key, re.IGNORECASE):
        raise UsageError("signed addresses are not supported: give the plain one, and credentials in the environment")
    return f"{scheme.lower()}://{bucket}/{key}".rstrip("/")


def split_address(uri: str) -> tuple[str, str]:
    """Return `s3://bucket` and the key. A local path has no bucket."""
    if not is_remote(uri):
        return "", uri.lstrip("/")
    scheme, _, bucket, *key = uri.split("/", 3)
    return f"{scheme}//{bucket}", "".join(key)


def cache_folder() -> str:
    """Return the folder for what this machine can compute again."""
    return os.path.abspath(os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "reelseek"))
