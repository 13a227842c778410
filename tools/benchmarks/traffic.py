"""Sends many requests to the API server: all at once to set up a cluster, or at a steady rate to measure."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from api_client import ApiClient, Json
from control_plane import ControlPlane

# Enough to keep the API server busy while some requests wait for etcd.
WRITERS = 8

Step = Callable[[ApiClient, int], None]


def create_all(plane: ControlPlane, manifests: Sequence[Json]) -> None:
    def create(api: ApiClient, manifest: Json) -> None:
        # The server skips its check for unknown fields, and this client does not parse the reply.
        api.request_raw("POST", f"{api.collection_of(manifest)}?fieldValidation=Ignore", manifest)

    _for_all(plane, manifests, create)


def delete_all(plane: ControlPlane, manifests: Sequence[Json]) -> None:
    _for_all(plane, manifests, ApiClient.delete)


def repeat(plane: ControlPlane, rates: dict[Step, float], seconds: int) -> None:
    """Calls each step so many times a second, on a thread of its own, with the number of calls before."""
    start = time.monotonic()

    def pace(step: Step) -> None:
        with closing(plane.connect()) as api:
            for index in range(call_count(rates[step], seconds)):
                _sleep_until(start + index / rates[step])
                step(api, index)

    with ThreadPoolExecutor(len(rates)) as pool:
        list(pool.map(pace, rates))
    _sleep_until(start + seconds)


def call_count(rate: float, seconds: int) -> int:
    """How often `repeat` calls a step."""
    return round(rate * seconds)


def _sleep_until(moment: float) -> None:
    time.sleep(max(0.0, moment - time.monotonic()))


def _for_all(plane: ControlPlane, manifests: Sequence[Json], send: Callable[[ApiClient, Json], object]) -> None:
    def send_share(writer: int) -> None:
        with closing(plane.connect()) as api:
            for manifest in manifests[writer::WRITERS]:
                send(api, manifest)

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(send_share, range(WRITERS)))
