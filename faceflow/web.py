"""What faceflow's own web servers share: the socket, the headers of private pages, and serving until Ctrl-C."""

import ipaddress
import socket
from contextlib import suppress

import uvicorn
from fastapi import FastAPI

from faceflow.errors import InputError

PRIVATE_HEADERS = {
    "Cache-Control": "no-store, no-transform",  # a compressing proxy would give each picture a size of its own
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


def listen(host: str, port: int, options: str = "--port or --host") -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Choose another {options}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_private(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Answer requests until Ctrl-C. There is no access log: it would hold the secret links."""
    config = uvicorn.Config(
        app, access_log=False, log_level="warning", server_header=False, timeout_graceful_shutdown=5
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run(sockets=[listener])
