"""A private S3 server on loopback: MinIO if it is on PATH, or else moto."""

import secrets
import shutil
import sys
from contextlib import ExitStack

import s3fs

from tests.service.processes import free_port, is_listening, running, until


class S3Server:
    def __init__(self, folder):
        self.folder, self.port, self.secret = folder, free_port(), secrets.token_hex(16)
        self.is_minio = bool(shutil.which("minio"))
        self.settings = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "test-key-id",
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_SESSION_TOKEN": "",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",  # so that a short outage reaches faceflow, and not only boto
        }
        self.files = s3fs.S3FileSystem(
            key="test-key-id",
            secret=self.secret,
            endpoint_url=self.settings["AWS_ENDPOINT_URL"],
            use_listings_cache=False,
        )
        self._process = ExitStack()

    def start(self):
        if self.is_minio:
            command = ["minio", "server", "objects", "--address", f"127.0.0.1:{self.port}", "--certs-dir", "certs"]
        else:
            command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", self.port]
        quiet = dict.fromkeys(("MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"), "off")
        account = {"MINIO_ROOT_USER": "test-key-id", "MINIO_ROOT_PASSWORD": self.secret}
        self._process.enter_context(running(command, self.folder, quiet | account))
        until(lambda: is_listening(self.port))

    def kill(self):
        self._process.close()

    def bucket(self):
        self.files.mkdir(name := f"bucket-{secrets.token_hex(4)}")
        return f"s3://{name}"
