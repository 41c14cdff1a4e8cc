"""Debian's build of the Distribution registry, on loopback."""

import json
import os
import socket
from contextlib import contextmanager

from draino_py.sandbox.children import spawn
from draino_py.sandbox.waiting import wait_for
from tests.real_nodes.programs import debian


@contextmanager
def started(folder):
    """Yields its address. Started again in another network, it has the same address and content."""
    config = folder / "registry.json"
    if not config.exists():
        with socket.create_server(("127.0.0.1", 0)) as free:
            http = {"addr": f"127.0.0.1:{free.getsockname()[1]}"}
        storage = {"filesystem": {"rootdirectory": str(folder / "registry")}}
        config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": http}))
    address = json.loads(config.read_text())["http"]["addr"]

    def is_listening():
        with socket.socket() as client:
            return not client.connect_ex(("127.0.0.1", int(address.partition(":")[2])))

    program = debian("docker-registry") / "usr/bin/docker-registry"
    with spawn([program, "serve", config], folder / "registry.log", {"PATH": os.defpath}) as process:
        try:
            wait_for(is_listening, "the registry")
            yield address
        finally:
            process.kill()
