"""Set up clients for object stores from the environment, and put their errors in plain words."""

import errno
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import Any
from urllib.parse import quote

from reelseek.errors import UnreachableError, UsageError
from reelseek.storage.addresses import is_remote, split_address

RETRY_S = 60  # how long a store may be down in the middle of a job
FIRST_RETRY_S = 3  # one that has never answered is more likely misspelt
SILENCE_S = 30  # how long a store may send nothing
REQUEST_S = 300  # for a whole request, where a client cannot tell slow from silent; each moves a few megabytes
S3_ATTEMPTS = 14  # boto3 waits at random between them, about 100 s in all
DEFAULT_REGION = "us-east-1"
ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE)_\w*(KEY|KEY_ID|SECRET|TOKEN)")
_STATUSES = {"401": errno.EACCES, "403": errno.EACCES, "404": errno.ENOENT, "412": errno.ESTALE}
_making_client = threading.Lock()


def s3_endpoint() -> str | None:
    return next(filter(None, map(os.environ.get, ENDPOINT_VARIABLES)), None)


def _named_region() -> str | None:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or None


@cache
def aws_session() -> Any:
    """Give boto3's view of the environment and the profile. By itself it would ignore AWS_REGION."""
    import boto3
    from botocore.exceptions import BotoCoreError

    try:
        return boto3.Session(region_name=_named_region())
    except BotoCoreError as error:
        raise UsageError(f"cannot read the AWS configuration: {error}") from None


def s3_region() -> str:
    """Give the region that obstore, Lance and boto3 all sign for: the environment's, or else the profile's."""
    return _named_region() or aws_session().region_name or DEFAULT_REGION


def _options(bucket: str) -> dict[str, str]:
    """Return the options that the environment implies, and that Lance and obstore do not work out themselves."""
    if not bucket.startswith("s3:"):
        return {}
    options = {"region": s3_region()}
    if endpoint := s3_endpoint():
        options |= {"endpoint": endpoint, "allow_http": str(endpoint.startswith("http:")).lower()}
    return options


def _check_environment() -> None:
    """Refuse the environment variables at which the clients would panic."""
    for name, value in os.environ.items():
        if name in ENDPOINT_VARIABLES and value and not re.fullmatch(r"https?://[!-~]+", value):
            raise UsageError(f"{name} must be an address that starts with https:// or http://")
        if name.startswith("AWS_") and not value.isprintable():
            raise UsageError(f"{name} holds a line break or another control character")


@cache
def client(bucket: str, retry_s: int = RETRY_S, uploading: bool = False) -> Any:
    """Give obstore's client. It counts the time spent sending as silence, so `uploading` lifts that limit."""
    from obstore.store import LocalStore, from_url

    if not bucket:
        return LocalStore()
    _check_environment()
    options: dict[str, Any] = _options(bucket)
    if bucket.startswith("s3:") and not {"AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE"} & os.environ.keys():
        from obstore.auth.boto3 import Boto3CredentialProvider  # obstore alone knows nothing of profiles

        if aws_session().get_credentials() is None:
            raise PermissionError(errno.EACCES, "no AWS credentials: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and its key")
        options["credential_provider"] = Boto3CredentialProvider(aws_session(), ttl=timedelta(minutes=10))
    retries = {
        "max_retries": 1000,
        "retry_timeout": timedelta(seconds=retry_s),
        "backoff": {"max_backoff": timedelta(seconds=2)},
    }
    options["client_options"] = {"timeout": timedelta(seconds=REQUEST_S)}
    if not uploading:
        options["client_options"]["read_timeout"] = timedelta(seconds=SILENCE_S)
    if options.pop("allow_http", "") == "true":
        options["client_options"]["allow_http"] = True
    return from_url(bucket, retry_config=retries, **options)  # type: ignore[call-overload]


def lance_address(uri: str) -> tuple[str, dict[str, str] | None]:
    """Return the address as Lance spells it, and its `storage_options`."""
    if not is_remote(uri):
        return uri, None
    bucket, key = split_address(uri)
    retries = {"client_max_retries": "1000", "client_retry_timeout": str(RETRY_S)}
    return f"{bucket}/{quote(key)}", _options(bucket) | retries | {"timeout": f"{REQUEST_S}s"}


@contextmanager
def open_boto3_client(attempts: int = S3_ATTEMPTS) -> Iterator[Any]:
    """Give boto3's client, for what obstore does badly. Errors leave as they do from `open_client`."""
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    _check_environment()
    config = Config(
        retries={"mode": "standard", "max_attempts": attempts},
        signature_version=UNSIGNED if os.environ.get("AWS_SKIP_SIGNATURE") == "true" else None,
        request_checksum_calculation="when_required",  # not every S3 server takes the newer checksums
    )
    try:
        with _making_client:  # a session is not for several threads at once
            s3 = aws_session().client("s3", s3_region(), endpoint_url=s3_endpoint(), config=config)
        yield s3
    except ClientError as error:
        raise OSError(errno.EIO, error.response["Error"]["Code"]) from None
    except BotoCoreError as error:
        raise OSError(errno.EIO, redact(str(error))) from None


@contextmanager
def open_client(uri: str, retry_s: int = RETRY_S, uploading: bool = False) -> Iterator[tuple[Any, str]]:
    """Yield the client and the key. Errors leave as OSError, without their cause, which may quote credentials."""
    bucket, key = split_address(uri)
    try:
        yield client(bucket, retry_s, uploading), key
    except Exception as error:
        if isinstance(error, UsageError) or (isinstance(error, OSError) and error.errno):
            raise
        raise _as_os_error(error, bucket) from None


def _as_os_error(error: Exception, bucket: str) -> OSError:
    text = redact(str(error).partition("\n\nDebug source")[0])
    if type(error).__name__ == "AlreadyExistsError":
        return FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    if status := re.search(r"status code: (4\d\d) ([^:]*):\s*(\w*)", text):
        cause = "it changed while it was being read" if status[1] == "412" else status[3] or status[2]
        return OSError(_STATUSES.get(status[1], errno.EIO), cause)
    if local := not bucket and re.search(r"os error (\d+)", text):
        return OSError(int(local[1]), os.strerror(int(local[1])))
    if "Error performing" in text:
        where = s3_endpoint() if bucket.startswith("s3:") else None
        cause = text.rpartition(" - ")[2]
        return UnreachableError(redact(f"cannot reach {bucket}{f' at {where}' if where else ''}: {cause}"))
    return OSError(errno.ENOENT if isinstance(error, FileNotFoundError) else errno.EINVAL, text)


def redact(text: str) -> str:
    """Remove secrets. A store's refusal can quote the key, the token and the signed request, so only its code stays."""
    text = re.sub(r"(<\?xml[^>]*>\s*)?<Error[ >].*?<Code>(\w+)</Code>.*?(</Error>|$)", r"\2", text, flags=re.DOTALL)
    text = re.sub(r"(https?://)[^/\s]*@", r"\1", text)
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_VARIABLE.fullmatch(name):
            text = text.replace(value, "***")
    return text


def check_reachable(uri: str) -> None:
    if is_remote(uri):
        _ping(split_address(uri)[0])


@cache
def _ping(bucket: str) -> None:
    """Raise unless the store answers. Any answer will do, also a refusal."""
    with suppress(FileNotFoundError, PermissionError), open_client(bucket, FIRST_RETRY_S) as (store, _):
        store.head("reelseek")
