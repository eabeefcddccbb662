"""Where the server listens, and the host names under which it answers."""

import ipaddress
import os
import socket
import ssl
from pathlib import Path
from typing import NamedTuple

lazy from cryptography import x509

from faceindex.errors import InputError, abridged
from faceindex.settings.groups import Serving

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


class Address(NamedTuple):
    listener: socket.socket
    url: str
    hosts: tuple[str, ...]  # As patterns, since a certificate's name may start with `*.`.


def listen(serving: Serving) -> Address:
    """Open the port. Nothing is opened beyond loopback without a certificate that can be used."""
    host = serving.host.strip("[]").lower()
    try:
        family, _, _, _, socket_address = socket.getaddrinfo(host, serving.port, type=socket.SOCK_STREAM)[0]
    except OSError, ValueError:
        raise InputError(f"--host {abridged(serving.host)}: no such address is known") from None
    address = ipaddress.ip_address(socket_address[0])
    certified = _certified_names(serving)
    if not address.is_loopback and not certified:
        raise InputError(
            f"--host {host} is beyond loopback, where TLS is needed: give --tls-cert and --tls-key"
        )
    try:
        listener = socket.create_server(socket_address, family=family)
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on port {serving.port} of {host}: {reason}; try --port 0") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a small answer waits 40 ms.

    shown = (
        certified[0].replace("*", socket.gethostname().partition(".")[0]) if address.is_unspecified else host
    )
    authority = f"[{shown}]" if ":" in shown else shown
    url = f"{'https' if certified else 'http'}://{authority}:{listener.getsockname()[1]}"
    return Address(listener, url, (shown, *certified, *_LOOPBACK_NAMES))


def _certified_names(serving: Serving) -> list[str]:
    """Return the host names in the certificate, if one is given."""
    if not serving.tls_cert:
        if serving.tls_key:
            raise InputError("--tls-key goes with --tls-cert")
        return []
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
            serving.tls_cert, serving.tls_key, password=""
        )
        certificate = x509.load_pem_x509_certificate(Path(serving.tls_cert).read_bytes())
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        names = x509.SubjectAlternativeName([])
    except (OSError, ValueError) as error:
        raise InputError(
            f"--tls-cert and --tls-key must be a PEM certificate and its open key: {error}"
        ) from None
    hosts = [*names.get_values_for_type(x509.DNSName), *names.get_values_for_type(x509.IPAddress)]
    if not hosts:
        raise InputError(f"--tls-cert {serving.tls_cert} names no host: give it a subjectAltName")
    return [str(host).lower() for host in hosts]
