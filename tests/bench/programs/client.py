"""The least that these programs share: flags, a session, a watch and a readiness endpoint."""

import argparse
import asyncio
import json
import ssl
from pathlib import Path

import aiohttp

PATCH = {"Content-Type": "application/strategic-merge-patch+json"}


def options():
    parser = argparse.ArgumentParser()
    parser.add_argument("--kubeconfig", type=Path, required=True)
    parser.add_argument("--listen", required=True)
    parser.add_argument("words", nargs="*")
    return parser.parse_args()


def login(kubeconfig):
    """The server, its authority's file and the token."""
    config = json.loads(kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    return cluster["server"], cluster["certificate-authority"], config["users"][0]["user"]["token"]


def connect(kubeconfig):
    server, authority, token = login(kubeconfig)
    return aiohttp.ClientSession(
        server,
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=authority)),
        headers={"Authorization": f"Bearer {token}"},
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=1 << 20,
    )


async def call(session, method, path, **details):
    async with session.request(method, path, **details) as response:
        await response.read()
        return response


async def watch(session, path, version):
    while True:  # The server drops a watcher that falls behind.
        async with session.get(path, params={"watch": "1", "resourceVersion": version}) as response:
            response.raise_for_status()
            async for line in response.content:
                item = json.loads(line)["object"]
                version = item["metadata"]["resourceVersion"]
                yield item


async def serve_readiness(address, is_ready):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 %d -\r\n\r\n" % (200 if is_ready() else 503))
        writer.close()

    return await asyncio.start_server(answer, *address.split(":"))
