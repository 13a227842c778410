"""A small keep-alive JSON client for the Kubernetes API."""

from __future__ import annotations

import http.client
import json
import ssl
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from testcluster.manifests import Json

TIMEOUT_SECONDS = 30


class ApiError(Exception):
    """The API server answered with a status outside 2xx."""

    def __init__(self, method: str, path: str, status: int, body: bytes) -> None:
        super().__init__(f"{method} {path}: {status} {body.decode(errors='replace')}")
        self.status = status


class ApiClient:
    """One connection to one API server. Not thread-safe: make one per thread."""

    def __init__(self, url: str, token: str, ca_file: Path) -> None:
        self._address = urlsplit(url).netloc
        self._tls = ssl.create_default_context(cafile=ca_file)
        self._headers = {"Authorization": f"Bearer {token}"}
        self._connection = self._connect()
        self._discovery: dict[str, list[Json]] = {}

    def close(self) -> None:
        self._connection.close()

    def request(self, method: str, path: str, body: Json | None = None) -> Json:
        """Sends one request. PATCH bodies are JSON merge patches."""
        reply: Json = json.loads(self.request_raw(method, path, body))
        return reply

    def request_raw(self, method: str, path: str, body: Json | None = None) -> bytes:
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        payload = None if body is None else json.dumps(body).encode()
        try:
            self._connection.request(method, path, payload, {**self._headers, "Content-Type": media_type})
            response = self._connection.getresponse()
            reply = response.read()
        except (OSError, http.client.HTTPException):
            self._connection.close()  # The next request reconnects.
            raise
        if response.status >= 300:
            raise ApiError(method, path, response.status, reply)
        return reply

    def watch(self, collection: str, query: str) -> Iterator[Json]:
        """Yields watch events, on a connection of its own."""
        path = f"{collection}?watch=true&{query}"
        with closing(self._connect()) as connection:
            connection.request("GET", path, headers=self._headers)
            response = connection.getresponse()
            if response.status >= 300:
                raise ApiError("GET", path, response.status, response.read())
            for line in response:
                yield json.loads(line)

    def create(self, manifest: Json) -> Json:
        return self.request("POST", self.collection_of(manifest), manifest)

    def get(self, manifest: Json) -> Json:
        return self.request("GET", self.path_of(manifest))

    def patch_status(self, manifest: Json, status: Json) -> Json:
        return self.request("PATCH", f"{self.path_of(manifest)}/status", {"status": status})

    def delete(self, manifest: Json, grace_seconds: int = 0) -> Json:
        # Some kinds orphan their dependents by default, and then linger until a garbage collector has run.
        query = f"gracePeriodSeconds={grace_seconds}&propagationPolicy=Background"
        return self.request("DELETE", f"{self.path_of(manifest)}?{query}")

    def path_of(self, manifest: Json) -> str:
        return f"{self.collection_of(manifest)}/{manifest['metadata']['name']}"

    def collection_of(self, manifest: Json) -> str:
        """The URL path of the collection that holds `manifest`, found by discovery."""
        version, kind = manifest["apiVersion"], manifest["kind"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if root not in self._discovery:
            self._discovery[root] = self.request("GET", root)["resources"]
        for resource in self._discovery[root]:
            if resource["kind"] == kind and "/" not in resource["name"]:
                if resource["namespaced"]:
                    root += f"/namespaces/{manifest['metadata'].get('namespace', 'default')}"
                return f"{root}/{resource['name']}"
        raise LookupError(f"the API server does not serve {kind} in {version}")

    def _connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self._address, context=self._tls, timeout=TIMEOUT_SECONDS)
