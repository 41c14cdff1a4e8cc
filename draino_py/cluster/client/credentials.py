"""Where the API server is and who we are to it, shared by every connection that the process makes.

The official client turns a cluster and a user into TLS settings and a header, and runs exec plugins. We keep
only what neither it nor Kopf does as kubectl does: merging several kubeconfigs, renewing a credential on
expiry and after a 401, impersonation, NO_PROXY, and errors that hold no secret.
"""

import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader
from yarl import URL

from draino_py.cluster.client.errors import CredentialsError
from draino_py.cluster.client.kubeconfig import read_kubeconfigs, secret_folder
from draino_py.cluster.client.proxies import ambient_proxy
from draino_py.cluster.client.tokens import Credential, ExecPlugin, TokenFile, TokenSource, bearer

IN_CLUSTER_DIRECTORY = Path("/var/run/secrets/kubernetes.io/serviceaccount")
UNSUPPORTED = {
    "auth-provider": "use an exec plugin, such as kubelogin or gke-gcloud-auth-plugin",
    "as-user-extra": "remove it, or use the other user's own credentials",
}


@dataclass(frozen=True, slots=True)
class Credentials:
    """Safe to share between threads, each with an event loop of its own."""

    server: str
    tls_server_name: str | None
    proxy_url: str | None = field(repr=False)  # May hold a password.
    ssl_context: ssl.SSLContext = field(repr=False)
    tokens: TokenSource = field(repr=False)
    _impersonation: tuple[tuple[str, str], ...] = ()

    async def authorize(self, request: ClientRequest, handler: ClientHandlerType) -> ClientResponse:
        """An aiohttp client middleware. After a 401 it tries once more, if it can get another credential."""
        # Middlewares also see redirects, which must not carry the credential elsewhere.
        server, url = URL(self.server), request.url
        if (url.scheme, url.host, url.port) != (server.scheme, server.host, server.port):
            return await handler(request)
        if self.tls_server_name:
            request.server_hostname = self.tls_server_name
        request.headers.extend(self._impersonation)
        credential = await self.tokens.get()
        response = await handler(_signed(request, credential))
        if response.status != 401:
            return response
        try:
            fresh = await self.tokens.get(refused=credential)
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
    # As client-go reads a bare host:port, such as that of `kubectl proxy`.
    scheme = "https" if cluster.value or user.value else "http"
    server = _http_url(master or str(cluster.value.get("server", "")), scheme)
    if server is None or server.user:
        origin = "--master" if master else f"the server of {cluster.name}"
        raise CredentialsError(f"{origin} is not a server's address; write one such as https://10.0.0.1:6443")
    proxy = str(cluster.value.get("proxy-url") or ambient_proxy(server, environ))
    if proxy and not _http_url(proxy, ""):
        raise CredentialsError(
            "the proxy must be an HTTP one, such as http://proxy:3128; SOCKS is not supported"
        )
    cluster.value["server"] = str(server).rstrip("/")
    if server.scheme == "http":  # As with kubectl, no secret travels in the clear.
        user = ConfigNode(user.name, {})
    try:
        return _log_in(cluster, user, proxy)
    except (ConfigException, OSError, TypeError, ValueError) as error:
        fix = "give certificates and keys as PEM with no passphrase, in base64 if inline"
        cause = str(error) if isinstance(error, ConfigException) else f"{type(error).__name__}; {fix}"
        raise CredentialsError(f"cannot use {cluster.name} with {user.name}: {cause}") from None


def _find(
    kubeconfig: str | None,
    has_server: bool,
    context: str | None,
    environ: Mapping[str, str],
    in_cluster: Path,
) -> tuple[ConfigNode, ConfigNode]:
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
        place, beside = "the pod's service account", str(in_cluster / "token")
        cluster = ConfigNode(place, {"server": server, "certificate-authority": "ca.crt"}, beside)
        return cluster, ConfigNode(place, {"tokenFile": "token"}, beside)
    home = environ.get("HOME") or environ.get("USERPROFILE")
    if home and os.path.exists(default := Path(home, ".kube", "config")):
        return read_kubeconfigs([default], context, has_server)
    if has_server and not context:
        return ConfigNode("--master", {}), ConfigNode("--master", {})
    if host:
        raise CredentialsError(
            f"this pod has no service account token in {in_cluster}; "
            "set automountServiceAccountToken: true, or pass --kubeconfig"
        )
    raise CredentialsError(
        "no credentials: not in a pod, and no ~/.kube/config; pass --kubeconfig or set KUBECONFIG"
    )


def _http_url(text: str, default_scheme: str) -> URL | None:
    try:
        url = URL(text.strip() if "://" in text else f"{default_scheme}://{text.strip()}")
    except ValueError:
        return None
    return url if url.scheme in ("http", "https") and url.host and text.isprintable() else None


def _log_in(cluster: ConfigNode, user: ConfigNode, proxy: str) -> Credentials:
    fields, folder = user.value, Path(user.path or "").parent
    for key, fix in UNSUPPORTED.items():
        if key in fields:
            raise ConfigException(f"{key} is not supported; {fix}")
    skips_verification = cluster.value.get("insecure-skip-tls-verify", False)
    if not isinstance(skips_verification, bool):
        raise ConfigException("insecure-skip-tls-verify must be true or false, without quotes")
    if skips_verification and any(key.startswith("certificate-authority") for key in cluster.value):
        raise ConfigException("it has both a certificate-authority and insecure-skip-tls-verify; remove one")
    if not isinstance(fields.get("token", ""), str):
        raise ConfigException("token must be a string")
    settings, tls = _load_with_client(cluster, user)
    header = settings.api_key.get("BearerToken", "")
    fixed = Credential(bearer(fields["token"], user.name) if "token" in fields else header)
    tokens = TokenSource(lambda: fixed, first=fixed)
    if "tokenFile" in fields:
        token_file = TokenFile(folder / fields["tokenFile"], fixed.authorization)
        tokens = TokenSource(token_file, first=token_file())
    elif "exec" in fields and not (header or settings.cert_file):
        if os.sep in (command := user["exec"]["command"]):
            fields["exec"]["command"] = str(folder / command)
        tokens = TokenSource(ExecPlugin(user["exec"], cluster, tls))
    headers = [("Impersonate-User", fields.get("as")), ("Impersonate-Uid", fields.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in fields.get("as-groups", ())]
    impersonation = tuple((name, str(value)) for name, value in headers if value)
    return Credentials(settings.host, settings.tls_server_name, proxy or None, tls, tokens, impersonation)


def _load_with_client(cluster: ConfigNode, user: ConfigNode) -> tuple[Configuration, ssl.SSLContext]:
    fixed = {key: value for key, value in user.value.items() if key not in ("exec", "tokenFile")}
    # The client would look for these beside the cluster's file, which may be another.
    for key in fixed.keys() & {"client-certificate", "client-key"}:
        fixed[key] = str(Path(user.path or "").parent / fixed[key])
    config = {
        "contexts": [{"name": "", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [ConfigNode(cluster.name, {"name": "it", "cluster": cluster.value}, cluster.path)],
        "users": [ConfigNode(user.name, {"name": "it", "user": fixed}, user.path)],
    }
    settings = Configuration()
    settings.disable_strict_ssl_verification = True  # Python 3.13 refuses the authorities of older clusters.
    with secret_folder() as folder:
        KubeConfigLoader(config, "", config_base_path=None, temp_file_path=folder).load_and_set(settings)
        return settings, RESTClientObject(settings).ssl_context
