"""HTTPS_PROXY and NO_PROXY by Go's rules, so that we take the route that kubectl takes."""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network

from yarl import URL


def ambient_proxy(server: URL, environ: Mapping[str, str]) -> str:
    def variable(name: str) -> str:
        return environ.get(name.upper()) or environ.get(name) or ""

    exceptions = ["localhost", "127.0.0.0/8", "::1", *variable("no_proxy").lower().split(",")]
    if any(_covers(each.strip(), server) for each in exceptions):
        return ""
    proxy = variable(f"{server.scheme}_proxy")
    return proxy if "://" in proxy or not proxy else f"http://{proxy}"


def _covers(entry: str, server: URL) -> bool:
    host = server.host or ""
    name = entry.removesuffix(f":{server.port}").strip("[]")
    with suppress(ValueError):
        return ip_address(host) in ip_network(name, strict=False)
    if name.startswith(("*", ".")):
        return host.endswith(name.removeprefix("*"))
    return bool(name) and f".{host}".endswith(f".{name}")
