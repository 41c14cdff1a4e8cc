"""Loopback ports that stay ours between choosing them and listening on them, and across restarts."""

import random
import socket

# Below the range that the kernel hands to outgoing connections.
_CANDIDATES = range(20000, 32000)
_claims: dict[int, socket.socket] = {}


def reserve_port() -> int:
    """A free TCP port. Holding the UDP port of the same number keeps other sandboxes off it."""
    for port in random.SystemRandom().sample(_CANDIDATES, 200):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _claims[port] = claim
            return port
    raise OSError("no free port on 127.0.0.1")


def release_port(port: int) -> None:
    if claim := _claims.pop(port, None):
        claim.close()
