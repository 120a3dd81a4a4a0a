"""`delible serve`."""

import os
import secrets
import signal
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from delible.cli import options as shared
from delible.cli.startup import store_class
from delible.errors import InputError

Port = Annotated[int, Option(metavar="N", min=0, max=65535, help="The service's port. 0 takes any that is free.")]


def serve(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The folder that holds the models.")],
    port: Port = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Beyond this machine, put TLS in front.")
    ] = "127.0.0.1",
    memory: shared.Memory = 1,
) -> None:
    """Take requests over HTTP, serve predictions, and show the privacy officer's page.

    DELIBLE_TOKEN may do all, DELIBLE_READ_TOKEN is an auditor's, and DELIBLE_PREDICT_TOKEN only scores. With none
    set, a token is made and printed.

    \b
    Example:
      delible serve stores --port 8000
    """
    require_extra()
    store_class()
    from delible.service import server
    from delible.service.access import Role, tokens_in
    from delible.service.app import create_app
    from delible.service.core import Service

    given = tokens_in(os.environ)
    tokens = given or {Role.FULL: secrets.token_urlsafe(24)}
    with server.listening(host, port) as listener:
        service = Service(folder, tokens, memory)
        app = create_app(service)
        if not given:
            print(f"No token is set, so this one was made for this run: {tokens[Role.FULL]}")
        # uvicorn takes both signals while it runs, and raises them again once it has finished the queue.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            print(f"Serving {folder} at {server.address_of(listener)}", flush=True)
            server.serve(app, listener)


def require_extra() -> None:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError(
            "The service needs FastAPI and uvicorn. In delible's source folder, run: pip install '.[serve]'",
            "missing_extra",
        )
