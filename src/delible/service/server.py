"""Running the app on a socket, until it is told to stop."""

import gc
import logging
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from delible.errors import InputError
from delible.messages import log

#: Seconds after which the writer's thread hands the interpreter to a prediction. Python's own is 0.005.
_TURN = 0.00002


def listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.", "system") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each body would wait 40 ms behind its headers
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def server_for(app: FastAPI) -> uvicorn.Server:
    """It keeps no access log, since a careless caller may put an id in an address."""
    options = {"access_log": False, "log_level": "warning", "server_header": False, "ws": "none", "lifespan": "on"}
    return uvicorn.Server(uvicorn.Config(app, **options))  # type: ignore[arg-type]


def serve(app: FastAPI, listener: socket.socket) -> None:
    """SIGTERM and Ctrl-C close the socket, and it returns once all that was taken has been answered."""
    with _serving():
        server_for(app).run([listener])


@contextmanager
def _serving() -> Iterator[None]:
    """Notices may name ids, so they go to their caller alone."""
    level, turn = log.level, sys.getswitchinterval()
    log.setLevel(logging.CRITICAL)
    sys.setswitchinterval(_TURN)
    gc.freeze()  # what was imported stays, so a search for garbage is brief, and can be more frequent than a command's
    gc.set_threshold(5_000)
    try:
        yield
    finally:
        log.setLevel(level)
        sys.setswitchinterval(turn)
