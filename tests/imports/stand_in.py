"""An API server on loopback that serves a dump, and misbehaves when told to."""

import base64
import gzip
import json
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import yaml

from poolwarden.inventory.formats.records import GROUPS_OF_KIND, POOL_CRD
from tests.support.certificates import issued_like_older_eks
from tests.support.dumps import Dump

TOKEN = "token-that-must-never-be-shown"
_KINDS = {f"{kind.lower()}{'es' if kind.endswith('s') else 's'}": kind for kind in GROUPS_OF_KIND}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def event(kind, name, reason, message):
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{name}.{reason.lower()}", "namespace": "default"},
        "involvedObject": {
            "apiVersion": "v1" if kind == "Node" else "karpenter.sh/v1",
            "kind": kind,
            "name": name,
        },
        "reason": reason,
        "message": message,
        "lastTimestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }


class StandIn(ThreadingHTTPServer):
    def __init__(self, folder, name, client_authority):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.authority, certificate, key = issued_like_older_eks(name)
        (folder / "server.pem").write_text(certificate + key)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "server.pem")
        if client_authority:
            tls.verify_mode = ssl.CERT_REQUIRED
            tls.load_verify_locations(cadata=client_authority)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://{name}:{self.server_port}"
        self.token = None if client_authority else TOKEN
        self.dump, self.requests, self.stopping = Dump(), [], threading.Event()
        # By resource: a function of the query, giving None or (status, headers, body).
        self.faults = {}

    def fail(self, resource, status, **headers):
        self.faults[resource] = lambda query: (status, headers, b"words of the server")

    def kubeconfig(self, user=None, **cluster):
        trust = {"certificate-authority-data": encoded(self.authority)}
        config = {
            "clusters": [{"name": "it", "cluster": {"server": self.url, **trust, **cluster}}],
            "users": [{"name": "it", "user": user or {"token": TOKEN}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        }
        return yaml.safe_dump(config)

    def answer(self, path, query):
        resource = path.rpartition("/")[2]
        if resource in self.faults and (fault := self.faults[resource](query)):
            return fault
        if resource == POOL_CRD:
            version, kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
            body = {"apiVersion": version, "kind": kind, "metadata": {"name": POOL_CRD}}
        else:
            body = self._page(_KINDS[resource], path, query)
        return 200, {"Content-Encoding": "gzip"}, gzip.compress(json.dumps(body).encode())

    def _page(self, kind, path, query):
        reason = query.get("fieldSelector", "").partition("=")[2] or None
        items = [
            {key: value for key, value in it.items() if key not in ("apiVersion", "kind")}
            for it in self.dump.items
            if it["kind"] == kind and it.get("reason") == reason
        ]
        start = int(query.get("continue", 0))
        end = start + int(query["limit"])
        return {
            "kind": f"{kind}List",
            "apiVersion": "v1" if path.startswith("/api/") else "/".join(path.split("/")[2:4]),
            "metadata": {"continue": str(end)} if end < len(items) else {},
            "items": items[start:end],
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append(self.path)
        status, headers, body = 401, {}, b""
        if server.token is None or self.headers["Authorization"] == f"Bearer {server.token}":
            status, headers, body = server.answer(url.path, dict(parse_qsl(url.query)))
        with suppress(OSError):  # A client that timed out has gone.
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder, name="127.0.0.1", client_authority=None):
    with StandIn(folder, name, client_authority) as server:
        server.handle_error = lambda *arguments: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
