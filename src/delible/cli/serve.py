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
    certificate: Annotated[
        Path | None, Option(metavar="FILE", help="Turn OpenDSR on, and sign with this certificate.")
    ] = None,
    certificate_key: Annotated[Path | None, Option(metavar="FILE", help="The certificate's private key.")] = None,
    callback: Annotated[
        list[str] | None, Option(metavar="PREFIX", help="Where OpenDSR's callbacks may go. May be repeated.")
    ] = None,
    hold: Annotated[float, Option(metavar="HOURS", help="How long an OpenDSR request can be cancelled.")] = 0,
) -> None:
    """Take requests over HTTP, serve predictions, and show the privacy officer's page.

    DELIBLE_TOKEN may do all, DELIBLE_READ_TOKEN is an auditor's, and DELIBLE_PREDICT_TOKEN only scores. With none
    set, a token is made and printed.

    \b
    Example:
      delible serve stores --port 8000
    """
    if (certificate or certificate_key or callback or hold) and not (certificate and certificate_key):
        raise InputError("OpenDSR needs both --certificate and --certificate-key.")
    require_extra()
    store_class()
    from delible.service import server
    from delible.service.access import Role, tokens_in
    from delible.service.app import create_app
    from delible.service.core import Service
    from delible.service.opendsr.processor import Processor
    from delible.service.opendsr.routes import routes

    given = tokens_in(os.environ)
    tokens = given or {Role.FULL: secrets.token_urlsafe(24)}
    with server.listening(host, port) as listener:
        service = Service(folder, tokens, memory)
        routers = []
        if certificate and certificate_key:
            routers.append(routes(Processor(service, certificate, certificate_key, callback or (), hold)))
        app = create_app(service, routers)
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
