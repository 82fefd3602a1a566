"""List the objects below a prefix."""

from collections.abc import Iterator

from reelseek.storage.addresses import split_address
from reelseek.storage.clients import open_boto3_client, open_client
from reelseek.storage.files import File, stored_object


def objects_below(uri: str) -> Iterator[File]:
    bucket, key = split_address(uri)
    if bucket.startswith("s3:"):
        yield from _in_s3(bucket, key and f"{key}/")
        return
    with open_client(uri) as (store, _):
        for page in store.list(key, chunk_size=1000):
            for item in page:
                yield stored_object(f"{bucket}/{item['path']}", item["size"], item["last_modified"], item["e_tag"])


def has_objects(uri: str) -> bool:
    return next(objects_below(uri), None) is not None


def _in_s3(bucket: str, prefix: str) -> Iterator[File]:
    """List with boto3, since obstore gives up a whole listing at one key with `//` or a control character."""
    with open_boto3_client(attempts=8) as s3:
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket.removeprefix("s3://"), Prefix=prefix):
            for item in page.get("Contents", []):
                yield stored_object(f"{bucket}/{item['Key']}", item["Size"], item["LastModified"], item["ETag"])
