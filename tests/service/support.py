"""The service on a loopback port, in this process."""

import threading
import time
from contextlib import contextmanager

import httpx2

from delible.service import server
from delible.service.access import Role
from delible.service.app import create_app
from delible.service.core import Service

TOKENS = {Role.FULL: "full-token", Role.READ: "read-token", Role.PREDICT: "predict-token"}


def bearer(role):
    return {"Authorization": f"Bearer {TOKENS[role]}"}


class Running(httpx2.Client):
    """A client with the full token, which also knows the `service`, its `app` and its `address`."""

    def erase(self, ids, request, **more):
        ids = [ids] if isinstance(ids, str) else ids
        return self.post("/api/requests", json={"ids": ids, "request": request, **more})

    def predict(self, name, *rows):
        return self.post(f"/api/models/{name}/predict", json={"rows": rows})

    def stranger(self, **options):
        """A client without a token."""
        return httpx2.Client(base_url=self.address, trust_env=False, verify=False, **options)

    @contextmanager
    def writer_held(self):
        """Whatever is sent within the block waits in the queue."""
        held, go_on = threading.Event(), threading.Event()
        self.service.writer.submit(lambda: held.set() or go_on.wait(60))
        assert held.wait(60)
        try:
            yield
        finally:
            go_on.set()


def wait_for(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.002)


@contextmanager
def running(path, routers=lambda service: ()):
    """`routers` gives any further ones, from the service."""
    service = Service(path, TOKENS)
    app = create_app(service, routers(service))
    with server.listening("127.0.0.1", 0) as listener:
        uvicorn, address = server.server_for(app), server.address_of(listener)
        (thread := threading.Thread(target=uvicorn.run, args=[[listener]], daemon=True)).start()
        try:
            wait_for(lambda: uvicorn.started or not thread.is_alive())
            # Without TLS there is nothing to verify, and loading the certificates takes longer than most tests.
            options = {"headers": bearer(Role.FULL), "timeout": 60, "trust_env": False, "verify": False}
            with Running(base_url=address, **options) as client:
                client.service, client.app, client.address = service, app, address
                yield client
        finally:
            uvicorn.should_exit = True
            thread.join(60)
