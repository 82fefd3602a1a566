"""A real S3 server on loopback: SeaweedFS."""

import json
import socket
import subprocess
from contextlib import ExitStack, suppress

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from probes import wait_for

KEY, SECRET = "AKIAREELSEEKTESTKEY0", "s3cr3t-of-the-test-server"
PORTS = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class S3Server:
    def __init__(self, folder):
        self._folder, self._ports = folder, dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
        self.environment = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['-s3.port']}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        user = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=Config(retries={"total_max_attempts": 1}),
        )

    def start(self):
        command = ["weed", "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=100"]
        command += ["-s3.config=users.json", "-s3.port.iceberg=0", "-volume.preStopSeconds=0"]
        command += ["-master.electionTimeout=500ms", "-master.heartbeatInterval=100ms"]
        command += [f"{name}={port}" for name, port in self._ports.items()]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        wait_for(self._accepts_writes)

    def _accepts_writes(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()[-2000:]
        with suppress(BotoCoreError, ClientError):
            self.client.create_bucket(Bucket="bucket")
        with suppress(BotoCoreError, ClientError):
            return self.client.put_object(Bucket="bucket", Key="ready", Body=b"yes")

    def stop(self):
        self._process.kill()
        self._process.wait()

    def upload(self, folder, uri):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{uri}/{path.relative_to(folder)}", path.read_bytes())
        return uri

    def put(self, uri, content):
        self.client.put_object(Bucket="bucket", Key=uri.removeprefix("s3://bucket/"), Body=content)
        return uri

    def get(self, uri):
        return self.client.get_object(Bucket="bucket", Key=uri.removeprefix("s3://bucket/"))["Body"].read()

    def delete(self, uri):
        self.client.delete_object(Bucket="bucket", Key=uri.removeprefix("s3://bucket/"))

    def below(self, uri):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket="bucket", Prefix=uri[12:] + "/")
        return [f"s3://bucket/{item['Key']}" for page in pages for item in page.get("Contents", [])]
