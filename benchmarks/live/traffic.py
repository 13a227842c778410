"""Sends many requests to the API server: all at once to set up a cluster, or at a steady rate to measure."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from testcluster.api_client import ApiClient
from testcluster.control_plane import ControlPlane
from testcluster.manifests import (
    Json,
)

# Enough to keep the API server busy while some requests wait for etcd.
WRITERS = 8

Step = Callable[[ApiClient, int], None]


def create_all(plane: ControlPlane, manifests: Sequence[Json]) -> None:
    def create(api: ApiClient, manifest: Json) -> None:
        # The server skips its check for unknown fields, and this client does not parse the reply.
        api.request_raw("POST", f"{api.collection_of(manifest)}?fieldValidation=Ignore", manifest)

    for_each(plane, manifests, create)


def delete_all(plane: ControlPlane, manifests: Sequence[Json]) -> None:
    for_each(plane, manifests, ApiClient.delete)


def repeat(plane: ControlPlane, rates: dict[Step, float], seconds: int) -> None:
    """Calls each step at its rate per second, on a thread of its own. A step is passed how often it has run."""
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


def ticks(rate: float) -> Iterator[int]:
    """Counts at a steady rate per second, and catches up after a delay."""
    start = time.monotonic()
    for number in itertools.count():
        _sleep_until(start + number / rate)
        yield number


def _sleep_until(moment: float) -> None:
    time.sleep(max(0.0, moment - time.monotonic()))


def for_each(plane: ControlPlane, manifests: Sequence[Json], send: Callable[[ApiClient, Json], object]) -> None:
    """Calls `send` for each manifest, on several threads that have a client each."""

    def send_share(writer: int) -> None:
        with closing(plane.connect()) as api:
            for manifest in manifests[writer::WRITERS]:
                send(api, manifest)

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(send_share, range(WRITERS)))
