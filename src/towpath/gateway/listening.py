"""A server's socket. It imports little, so that `towpath dev` can listen long before it needs a gateway."""

import os
import socket

from towpath.errors import ProjectError

LOOPBACK = "127.0.0.1"


def listen(host: str = LOOPBACK, port: int = 0, options: str = "--host or --port") -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise ProjectError(f"cannot listen on {host}:{port}: {cause}; give another {options}") from None
    # Connections inherit it. asyncio sets it only where a socket names its protocol, which this one does not.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    return url_at(*listener.getsockname()[:2])


def url_at(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
