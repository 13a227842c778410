"""NodePorts and ImageLocality."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from testcluster.manifests import Json, append, container

from .case import Case

ADDRESSES = ("", "0.0.0.0", "192.0.2.1", "192.0.2.2", "::", "2001:db8::1")
DIGEST = "shop/model@sha256:" + "5e" * 32
# The names that a node lists for one image, and its bytes. Sizes agree across nodes, as the first one seen wins.
IMAGES = {
    ("shop/web:1.4",): 412_000_000,
    ("shop/web:latest", "shop/web:1.5"): 431_500_000,
    ("shop/model:7", DIGEST): 2_900_000_000,
    ("shop/proxy:2",): 96_300_000,
    ("shop/tiny:1",): 11_000_000,
    ("shop/migrate:3",): 1_150_000_000,
    ("shop/untagged",): 800_000_000,
}


def _port(number: int, **fields: str) -> Json:
    return {"containerPort": number, "hostPort": number, **fields}


def _contend(case: Case, wanted: Sequence[Json], taken: Callable[[], Json]) -> None:
    case.pod["spec"]["containers"][0]["ports"] = list(wanted)
    for node in case.some_nodes(0.7):
        case.place(node, "agent")["spec"]["containers"][0]["ports"] = [taken()]
    for node in case.nodes if case.tight else ():
        if case.chance(0.3):
            case.block(node)
        else:
            case.place(node, "ingress")["spec"]["containers"][0]["ports"] = [wanted[0]]


def _cache_images(case: Case, *images: str) -> None:
    case.add_load(0.4)
    for names, size in IMAGES.items():
        for node in case.some_nodes(case.pick(0.2, 0.5, 0.8)):
            append(node["status"], "images", {"names": list(names), "sizeBytes": size})
    case.pod["spec"]["containers"][0]["image"] = images[0]
    for index, image in enumerate(images[1:]):
        append(case.pod["spec"], "containers", container({"cpu": "10m"}, f"extra-{index}", image=image))


def host_ports(case: Case) -> None:
    _contend(
        case, [_port(number) for number in case.some((80, 443, 9100), 1, 2)], lambda: _port(case.pick(80, 443, 9100))
    )


def protocols(case: Case) -> None:
    choices = ("TCP", "UDP", "SCTP")
    wanted = [_port(53, protocol=protocol) for protocol in case.some(choices, 1, 2)]
    _contend(case, wanted, lambda: _port(53, protocol=case.pick(*choices)))


def specific_address(case: Case) -> None:
    _contend(case, [_port(443, hostIP=case.pick(*ADDRESSES[2:]))], lambda: _port(443, hostIP=case.pick(*ADDRESSES)))


def wildcard_address(case: Case) -> None:
    wanted = _port(443, hostIP=case.pick(*ADDRESSES[:2]))
    _contend(case, [wanted], lambda: _port(443, hostIP=case.pick(*ADDRESSES), protocol=case.pick("TCP", "TCP", "UDP")))


def host_network(case: Case) -> None:
    """On the host network a container port is a host port; elsewhere it claims nothing."""
    _contend(case, [_port(8080)], lambda: case.pick({"containerPort": 8080}, {"containerPort": 80, "hostPort": 8080}))
    case.pod["spec"]["hostNetwork"] = True
    case.pod["spec"]["containers"][0]["ports"] = [{"containerPort": 8080}]


def init_container_ports(case: Case) -> None:
    """The ports of sidecars count, and those of other init containers do not."""
    _contend(case, [_port(9000)], lambda: _port(case.pick(9001, 9002, 9003)))
    sidecar = container({}, "mesh", ports=[_port(9001)], restartPolicy="Always")
    append(case.pod["spec"], "initContainers", sidecar, container({}, "probe", ports=[_port(9002)]))
    for node in case.some_nodes(0.4):
        policy = case.pick({}, {"restartPolicy": "Always"})
        case.place(node, "meshed")["spec"]["initContainers"] = [container({}, "mesh", ports=[_port(9000)], **policy)]


def one_image(case: Case) -> None:
    _cache_images(case, case.pick("shop/web:1.4", "shop/model:7", "shop/migrate:3", "shop/proxy:2"))


def image_names(case: Case) -> None:
    _cache_images(case, *case.some(("shop/web", "shop/web:1.5", DIGEST, "shop/untagged", "shop/web:9"), 2, 3))


def several_images(case: Case) -> None:
    _cache_images(case, *case.rng.choices([names[0] for names in IMAGES], k=case.pick(2, 3, 4)))


def init_container_images(case: Case) -> None:
    _cache_images(case, case.pick("shop/web:1.4", "shop/tiny:1"))
    append(case.pod["spec"], "initContainers", container({}, "migrate", image=case.pick("shop/migrate:3", DIGEST)))


def ports_and_images(case: Case) -> None:
    several_images(case)
    case.pick(host_ports, protocols, specific_address)(case)


SCENARIOS = (
    host_ports,
    protocols,
    specific_address,
    wildcard_address,
    host_network,
    init_container_ports,
    one_image,
    image_names,
    several_images,
    init_container_images,
    ports_and_images,
)
