"""Works through a snugmap server."""

import json
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import httpx

from snugmap.cli.output import say
from snugmap.domain.sizes import size_text
from snugmap.domain.tiling import tile_text
from snugmap.errors import BY_KIND, BadInput, Cancelled, SnugmapError, Unavailable
from snugmap.request import Request
from snugmap.settings import is_loopback
from snugmap.store.record import ACTIVE, Record

if TYPE_CHECKING:
    from snugmap.kernel.request import KernelRequest
    from snugmap.split.request import SplitRequest

_RESTART_SECONDS = 60


def _problem(document: Any) -> SnugmapError:
    return BY_KIND.get(document["kind"], SnugmapError)(document["detail"])


def _checked(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        raise _problem(response.json())
    return response


@contextmanager
def connected(url: str, token: str) -> Iterator[httpx.Client]:
    if not token.isprintable():  # httpx would quote it in its refusal
        raise BadInput("SNUGMAP_TOKEN: must be one line of text")
    headers = {b"Authorization": f"Bearer {token}".encode()} if token else {}
    try:
        proxied = not is_loopback(httpx.URL(url).host)
        base = url.rstrip("/").removesuffix("/v1")
        with httpx.Client(base_url=base, headers=headers, timeout=60, trust_env=proxied) as client:
            yield client
    except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
        raise BadInput(f"--server: {error}") from error
    except httpx.HTTPError as error:
        raise Unavailable(f"the server did not answer: {error or type(error).__name__}") from error
    except (ValueError, LookupError, TypeError) as error:
        raise Unavailable("--server: what answered there is not a snugmap server") from error


def _query(request: Request) -> dict[str, Any]:
    query: dict[str, Any] = {
        "proposer": request.proposer,
        "protocol": request.protocol,
        "bits": request.bits,
        "exhaustive": request.exhaustive,
        "refresh": request.refresh,
        "wait": 0,
    } | ({"require": "gpu"} if request.require_gpu else {})
    query |= {"tile": tile_text(request.tile)} if request.tile else {}
    for name, limit in request.budget.chosen().items():
        query[name if name == "attempts" else f"max_{name}"] = limit
    return query


def fetch(client: httpx.Client, path: str) -> httpx.Response:
    """Accepted work outlives a restart of the server or its database, so this waits for one."""
    for _ in range(_RESTART_SECONDS):
        with suppress(httpx.TransportError):
            if (answer := client.get(path)).status_code not in (502, 503, 504):
                return _checked(answer)
        time.sleep(1)
    return _checked(client.get(path))


def batch_remotely(
    client: httpx.Client, requests: Sequence[Request]
) -> Generator[Record, None, None]:
    """The batch as it goes on. Leaving early cancels it. All take the options of the first."""
    specs = {"specs": [request.spec.document() for request in requests]}
    batch = _checked(client.post("/v1/batches", params=_query(requests[0]), json=specs)).json()
    path = f"/v1/batches/{batch['id']}"
    try:
        yield batch
        while not batch["done"]:
            yield (batch := fetch(client, f"{path}?wait=0.5").json())
    except (KeyboardInterrupt, GeneratorExit):
        if not batch["done"]:
            client.delete(path)
        raise


def derive_remotely(
    url: str, token: str, request: Request, parts: Sequence[str]
) -> tuple[Record, list[str]]:
    """Gives the record, and each of the map's `parts`: its source or its certificate."""
    with connected(url, token) as client:
        answer = _checked(
            client.post("/v1/maps", params=_query(request), json=request.spec.document())
        )
        record = _follow(client, answer.json()) if answer.status_code == 202 else answer.json()
        answers = (client.get(f"/v1/maps/{record['id']}/{part}") for part in parts)
        return record, [_checked(answer).text for answer in answers]


def kernel_remotely(
    url: str, token: str, request: "KernelRequest", lang: str
) -> tuple[Record, str]:
    from snugmap.tune.cards import CARDS

    names = {card: name for name, card in CARDS.items()} | {None: "cpu"}
    if request.card not in names:
        raise BadInput(f"--device: a server knows only {', '.join(names.values())}")
    size = size_text(request.size)
    query: dict[str, Any] = {"device": names[request.card], "size": size, "bits": request.bits}
    query |= {"tile": tile_text(request.tile), "refresh": request.refresh, "wait": 0}
    query |= {"require": "gpu"} if request.require_gpu else {}
    with connected(url, token) as client:
        answer = _checked(client.post("/v1/kernels", params=query, json=request.spec.document()))
        record = answer.json()
        record = _follow(client, record, "kernel") if answer.status_code == 202 else record
        source = client.get(f"/v1/kernels/{record['id']}/source?lang={lang}", timeout=600)
        return record, _checked(source).text


def split_remotely(url: str, token: str, request: "SplitRequest", device: str | None) -> Record:
    """With a device, the record has the program."""
    cluster = request.cluster
    query: dict[str, Any] = {
        name: f"{getattr(cluster, name):.0f}B" for name in ("memory", "inside", "between")
    }
    query |= {"nodes": cluster.nodes, "gpus": cluster.gpus, "rate": cluster.rate}
    query |= {"size": size_text(request.size), "tile": tile_text(request.tile)}
    query |= {"seconds": request.seconds, "row_bytes": request.row_bytes}
    query |= {"program": device.lower()} if device else {}
    with connected(url, token) as client:
        patient = httpx.Timeout(60, read=None)  # the server limits each step's time
        answer = client.post(
            "/v1/splits", params=query, json=request.work.document(), timeout=patient
        )
        record: Record = _checked(answer).json()
        return record


def describe_remotely(url: str, token: str, words: str) -> Record:
    with connected(url, token) as client:
        say("asking the server's model for a spec")
        patient = httpx.Timeout(60, read=None)  # the server limits its model's time
        answer = client.post("/v1/drafts", content=json.dumps({"words": words}), timeout=patient)
        draft = _checked(answer).json()
        return {"spec": draft["spec"], **draft}  # what has no spec is from no snugmap server


def _follow(client: httpx.Client, job: Record, made: str = "map") -> Record:
    stage = None
    while job["state"] in ACTIVE:
        if job["stage"] != stage:
            say(stage := job["stage"])
        time.sleep(0.05)
        job = fetch(client, f"/v1/jobs/{job['id']}").json()
    if job["state"] != "succeeded":
        raise _problem(job["error"]) if job["error"] else Cancelled("the job was cancelled")
    record: Record = _checked(client.get(f"/v1/{made}s/{job[f'{made}_id']}")).json()
    return record | {"cached": False}
