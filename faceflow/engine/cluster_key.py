"""The secret that admits to a local cluster: a TLS key, made for that cluster, in a folder that only its owner opens.

The scheduler, the workers and each client prove to one another that they hold it before any message is read.
"""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Security

_KEY = "key.pem"
_ROLES = ("client", "scheduler", "worker")
_OWN_ADDRESSES = "tls://127.0.0.1:"


@contextmanager
def folder_with_new_key() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="faceflow-", ignore_cleanup_errors=True) as name:
        (file := Path(name, _KEY)).touch(mode=0o600)
        file.write_bytes(_new_key())
        yield Path(name)


def _new_key() -> bytes:
    """With its certificate. Dask's `Security.temporary` is slow to make an RSA key, and that expires in a year."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "faceflow")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime(1970, 1, 1))
        .not_valid_after(datetime(9999, 1, 1))
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(Encoding.PEM) + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def security(folder: Path) -> "Security":
    """Sets every field, so that Dask's configuration, which may be for another cluster, has no say."""
    from distributed import Security

    file = str(folder / _KEY)
    return Security(
        require_encryption=True,
        tls_ca_file=file,
        tls_ciphers=None,
        tls_min_version=ssl.TLSVersion.TLSv1_2,
        tls_max_version=None,
        **{f"tls_{role}_{part}": file for role in _ROLES for part in ("cert", "key")},
    )


def label(folder: Path, address: str) -> None:
    """Let the owner's other processes, such as the flow runs of `serve`, find the key by the scheduler's address."""
    (folder / f"port-{address.removeprefix(_OWN_ADDRESSES)}").touch()


def find(address: str) -> "Security | None":
    """The key of the local cluster at this address, if this user started one there."""
    port = address.removeprefix(_OWN_ADDRESSES)
    if port == address or not port.isdigit():
        return None
    user = os.getuid() if hasattr(os, "getuid") else 0  # on Windows each user has a temporary folder
    found = []
    for folder in Path(tempfile.gettempdir()).glob("faceflow-*"):
        with suppress(OSError):
            if folder.lstat().st_uid == user:  # anyone can make a folder of that name
                found.append(((folder / f"port-{port}").stat().st_mtime, folder))
    return security(max(found)[1]) if found else None  # a power cut may have left an older one
