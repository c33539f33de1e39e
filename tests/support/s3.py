"""A real S3-compatible server, SeaweedFS, on loopback."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from agentq.core.network import free_port
from agentq.local import processes
from tests.support.programs import needs
from tests.support.waiting import until

BUCKET = "runs"


@contextmanager
def serving(folder):
    """Gives the variables that lead an SDK to it and nowhere else, which it also sets, and a client of its own."""
    weed, ports = needs("weed"), set()
    from s3fs import S3FileSystem

    while len(ports) < 8:
        ports.add(free_port())
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, ports, strict=True))
    keys = {"accessKey": "dummy-id", "secretKey": "dummy-secret"}
    user = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [
        *(weed, "server", "-s3", "-s3.config=s3.json", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=32"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-master.raftHashicorp"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": keys["accessKey"],
        "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "none"),
    }

    def has_bucket():
        assert server.poll() is None, (folder / "output").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
            bucket.makedirs(BUCKET, exist_ok=True)
            bucket.pipe_file(f"{BUCKET}/ready", b"ready")
            return True
        return False

    with (folder / "output").open("w") as output, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        server = processes.start(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT)
        try:
            bucket = S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
            until(has_bucket, "SeaweedFS being up")
            yield variables, bucket
        finally:
            processes.stop(server, grace=0)
            for port in ports.values():  # It has no option for where these go.
                for left in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                    left.unlink()


def contents(bucket, url):
    """The bytes of each object below a URL. The server may list an empty folder as the URL's own object."""
    return sorted(bucket.cat_file(path) for path in bucket.find(url) if f"s3://{path}" != url)
