"""What the clients send, as a stand-in for S3 on loopback sees it."""

import os
import re
import time
from contextlib import suppress

import lance
import pytest

from reelseek.errors import UsageError
from reelseek.storage import clients
from reelseek.storage.files import PART_BYTES, replace_file, stat_file
from reelseek.storage.listing import has_objects
from s3server import KEY, SECRET, stand_in

STARTED = "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>"
DENIED = 403, "<Error><Code>AccessDenied</Code></Error>"


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    """A profile in eu-west-3, keys in it and in the environment, and no client left from another test."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    (profile := tmp_path / "profile").write_text(
        "[default]\nregion=eu-west-3\n" + "".join(f"{name.lower()}={value}\n" for name, value in keys.items())
    )
    files = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], str(profile))
    for name, value in (keys | files | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    forget_clients()
    yield
    forget_clients()


def forget_clients():
    clients.client.cache_clear()
    clients.aws_session.cache_clear()


def open_table(uri):
    address, options = clients.lance_address(uri)
    lance.dataset(address, storage_options=options)


def upload(uri, size=1):
    with replace_file(uri) as file:
        file.write(bytes(size))


@pytest.mark.parametrize(
    ("variables", "region"),
    [
        ({}, "eu-west-3"),
        ({"AWS_REGION": ""}, "eu-west-3"),
        ({"AWS_DEFAULT_REGION": "sa-east-1"}, "sa-east-1"),
        ({"AWS_REGION": "ap-south-1", "AWS_DEFAULT_REGION": "sa-east-1"}, "ap-south-1"),
    ],
)
@pytest.mark.parametrize("keys_in", ["the environment", "the profile"])
def test_every_client_signs_for_one_region(monkeypatch, variables, region, keys_in):
    signed = []

    def note(request):
        signed.append(re.search(r"/([\w-]*)/s3/aws4_request", request.headers["Authorization"])[1])
        return DENIED

    if keys_in == "the profile":
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with stand_in(note) as endpoint:
        for name, value in (variables | {"AWS_ENDPOINT_URL": endpoint}).items():
            monkeypatch.setenv(name, value)
        for ask in (stat_file, has_objects, upload, open_table):
            signed.clear()
            with suppress(OSError, ValueError):
                ask("s3://bucket/key")
            assert set(signed) == {region}, ask


def test_a_misspelt_profile_is_named(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "nobody")
    with pytest.raises(UsageError, match="nobody"):
        clients.lance_address("s3://bucket/index")


def test_an_upload_may_take_longer_than_other_requests(monkeypatch):
    received = []

    def slowly(request):
        time.sleep(1.5)
        received.append(len(request.body))
        return 200, ""

    for limit in ("SILENCE_S", "REQUEST_S"):
        monkeypatch.setattr(clients, limit, 1)
    with stand_in(slowly) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        upload("s3://bucket/key", 1000)
    assert received == [1000]


@pytest.mark.parametrize("failing", ["PUT .*partNumber=1", "PUT .*partNumber=2", "POST .*uploadId"])
def test_a_failed_upload_is_aborted(monkeypatch, failing):
    asked = []

    def answer(request):
        asked.append(request.command)
        return DENIED if re.match(failing, request.requestline) else (200, STARTED * (request.command == "POST"))

    with stand_in(answer) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        with pytest.raises(ZeroDivisionError), replace_file("s3://bucket/key") as file:
            file.write(bytes(5 * PART_BYTES))
            raise ZeroDivisionError
        assert not asked
        with pytest.raises(OSError, match="AccessDenied"):
            upload("s3://bucket/key", PART_BYTES + 1)
    assert asked[-1] == "DELETE"
