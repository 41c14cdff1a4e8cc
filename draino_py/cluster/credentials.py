"""Where the API server is and who we are to it, shared by every connection that the process makes.

The client library's own loader runs an exec plugin only once, never re-reads a token file and needs a
writable folder for inline certificates.
"""

import base64
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
from yarl import URL

from draino_py.cluster.credential_sources import (
    Credential,
    ExecPlugin,
    Source,
    TokenFile,
    bearer,
    load_client_certificate,
)
from draino_py.cluster.kubeconfig import CredentialsError, Section, read_kubeconfigs

__all__ = ["IN_CLUSTER_DIRECTORY", "Credentials", "CredentialsError", "load_credentials"]

IN_CLUSTER_DIRECTORY = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True, slots=True)
class Credentials:
    """Safe to share between threads, each with an event loop of its own."""

    server: str
    tls_server_name: str | None
    proxy_url: str | None = field(repr=False)  # May hold a password.
    ssl_context: ssl.SSLContext = field(repr=False)
    _source: Source = field(repr=False)
    _impersonation: tuple[tuple[str, str], ...] = ()

    async def authorize(self, request: ClientRequest, handler: ClientHandlerType) -> ClientResponse:
        """An aiohttp client middleware. After a 401 it tries once more, if it can get another credential."""
        server = URL(self.server)
        # Middlewares also see redirects, which must not carry the credential elsewhere.
        if (request.url.scheme, request.url.host, request.url.port) != (
            server.scheme,
            server.host,
            server.port,
        ):
            return await handler(request)
        if self.tls_server_name:
            request.server_hostname = self.tls_server_name
        request.headers.extend(self._impersonation)
        credential = await self._source.get()
        response = await handler(_signed(request, credential))
        if response.status != 401:
            return response
        try:
            fresh = await self._source.get(refused=credential)
        except BaseException:
            response.close()
            raise
        if fresh == credential:
            return response
        response.close()
        return await handler(_signed(request, fresh))


def _signed(request: ClientRequest, credential: Credential) -> ClientRequest:
    request.headers.popall("Authorization", None)
    if credential.authorization:
        request.headers["Authorization"] = credential.authorization
    if credential.certificate:  # A pooled connection would go on showing it after it is replaced.
        request.headers["Connection"] = "close"
    return request


def load_credentials(
    kubeconfig: str | None,
    master: str | None,
    context: str | None = None,
    environ: Mapping[str, str] = os.environ,
    *,
    in_cluster_directory: Path = IN_CLUSTER_DIRECTORY,
) -> Credentials:
    """`master` replaces the server's address, whichever source gives the rest."""
    cluster, user = _find(kubeconfig, bool(master), context, environ, in_cluster_directory)
    if master:
        # client-go's reading of a bare host:port, as for `kubectl proxy`.
        scheme = "https" if cluster.fields or user.fields else "http"
        server = _server_url(master, scheme, "--master")
    else:
        server = _server_url(cluster.text("server"), "https", f"the server of {cluster.place}")
    cluster = replace(cluster, fields={**cluster.fields, "server": server})
    if server.startswith("http://"):  # As with kubectl, no secret travels in the clear.
        user = Section(user.place)
    tls = _tls(cluster)
    return Credentials(
        server,
        cluster.text("tls-server-name") or None,
        _proxy_url(cluster) or _ambient_proxy(server),
        tls,
        _source(user, cluster, tls, environ),
        _impersonation(user),
    )


def _find(
    kubeconfig: str | None,
    has_server: bool,
    context: str | None,
    environ: Mapping[str, str],
    in_cluster: Path,
) -> tuple[Section, Section]:
    if kubeconfig:
        return read_kubeconfigs([Path(kubeconfig)], context, has_server)
    if listed := [name for name in environ.get("KUBECONFIG", "").split(os.pathsep) if name]:
        # Missing files are skipped, but not all: the next source may well be another cluster.
        if paths := [Path(name) for name in listed if os.path.exists(name)]:
            return read_kubeconfigs(paths, context, has_server)
        raise CredentialsError(
            "KUBECONFIG names no file that exists; set it to a kubeconfig's path, or unset it"
        )
    host = "" if context else environ.get("KUBERNETES_SERVICE_HOST", "")
    if host and os.path.exists(in_cluster / "token"):
        port = environ.get("KUBERNETES_SERVICE_PORT") or "443"
        server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        place = "the pod's service account"
        return (
            Section(place, in_cluster, {"server": server, "certificate-authority": "ca.crt"}),
            Section(place, in_cluster, {"tokenFile": "token"}),
        )
    home = environ.get("HOME") or environ.get("USERPROFILE")
    if home and os.path.exists(default := Path(home, ".kube", "config")):
        return read_kubeconfigs([default], context, has_server)
    if has_server and not context:
        return Section("--master"), Section("--master")
    if host:
        raise CredentialsError(
            f"this pod has no service account token in {in_cluster}; "
            "set automountServiceAccountToken: true, or pass --kubeconfig"
        )
    raise CredentialsError(
        "no credentials: not in a pod, and no ~/.kube/config; pass --kubeconfig or set KUBECONFIG"
    )


def _server_url(text: str, default_scheme: str, origin: str) -> str:
    text = text.strip()
    url = text if "://" in text else f"{default_scheme}://{text}"
    if not _is_http_url(url) or "@" in urlsplit(url).netloc:
        raise CredentialsError(f"{origin} is not a server's address; write one such as https://10.0.0.1:6443")
    return urlsplit(url).geturl().rstrip("/")


def _proxy_url(cluster: Section) -> str | None:
    url = cluster.text("proxy-url")
    if url and not _is_http_url(url):
        raise cluster.error(
            "proxy-url must be an HTTP proxy, such as http://proxy:3128; SOCKS is not supported"
        )
    return url or None


def _ambient_proxy(server: str) -> str | None:
    """HTTPS_PROXY and NO_PROXY, read once: aiohttp would do it in a thread for every request."""
    url = URL(server)
    return None if proxy_bypass(url.host or "") else getproxies().get(url.scheme)


def _is_http_url(text: str) -> bool:
    try:
        url = URL(text)
        return url.scheme in ("http", "https") and bool(url.host) and text.isprintable() and " " not in text
    except ValueError:
        return False


def _tls(cluster: Section) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 it refuses the authorities of many older clusters.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    authority = cluster.pem("certificate-authority")
    if cluster.switch("insecure-skip-tls-verify"):
        if authority:
            raise cluster.error(
                "it has both a certificate-authority and insecure-skip-tls-verify; remove one"
            )
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    elif authority:
        try:
            tls.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            raise cluster.error("its certificate-authority holds no certificate; give it as PEM") from None
    else:
        tls.load_default_certs()
    return tls


def _source(user: Section, cluster: Section, tls: ssl.SSLContext, environ: Mapping[str, str]) -> Source:
    if user.section("auth-provider").fields:
        raise user.error(
            "auth-provider is not supported; use an exec plugin, such as kubelogin or gke-gcloud-auth-plugin"
        )
    certificate, key = user.pem("client-certificate"), user.pem("client-key")
    if certificate or key:
        load_client_certificate(tls, certificate, key, user.place)
    if path := user.path("tokenFile"):
        token_file = TokenFile(path, f"the token of {user.place}")
        return Source(token_file, first=token_file())
    fixed = Credential()
    if token := user.text("token"):
        fixed = Credential(bearer(token, user.place))
    elif name := user.text("username"):
        pair = f"{name}:{user.text('password')}".encode(errors="replace")
        fixed = Credential(f"Basic {base64.b64encode(pair).decode()}")
    elif user.section("exec").fields and not certificate:
        return Source(ExecPlugin(user.section("exec"), cluster, tls, environ))
    return Source(lambda: fixed, first=fixed)


def _impersonation(user: Section) -> tuple[tuple[str, str], ...]:
    """Ignoring these would act with more rights than the kubeconfig asks for."""
    if user.section("as-user-extra").fields:
        raise user.error("as-user-extra is not supported; remove it, or use the other user's own credentials")
    headers = [("Impersonate-User", user.text("as")), ("Impersonate-Uid", user.text("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.texts("as-groups")]
    return tuple((name, value) for name, value in headers if value)
