"""S3 on loopback: a real server, SeaweedFS, and a stand-in that answers as a test says."""

import json
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import psutil
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from probes import wait_for

KEY, SECRET = "AKIAREELSEEKTESTKEY0", "s3cr3t-of-the-test-server"
PORTS = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def stand_in(answer, port=0):
    """Give the address of a server that replies with the status and body from `answer(request)`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def reply(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer(self)
            self.send_response(status)
            for header in {"Content-Length": len(body), "ETag": '"tag"', "Connection": "close"}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body.encode())

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = reply

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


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

    @contextmanager
    def down(self):
        """Stop the server for the block. Gives the requests that other processes make meanwhile, which get a 503."""
        refused = []

        def refuse(request):
            if request.client_address not in [connection.laddr for connection in psutil.Process().net_connections()]:
                refused.append(request.requestline)
            return 503, ""

        self.stop()
        try:
            with stand_in(refuse, self._ports["-s3.port"]):
                yield refused
        finally:
            self.start()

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
