"""Kernels behind the cache: what the command line and the jobs both call."""

from dataclasses import replace
from hashlib import sha256

from snugmap import __version__
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput, NoMap, Unavailable
from snugmap.kernel.emit.dialects import Design, sources
from snugmap.kernel.request import KernelRequest
from snugmap.request import Request
from snugmap.service import Service
from snugmap.store.kernels import KernelStore
from snugmap.store.record import Record
from snugmap.store.tables import now
from snugmap.verifier import Progress, Verifier, quiet

Built = tuple[Record, dict[str, str]]  # the record, and the sources by language


class Kernels:
    def __init__(self, service: Service) -> None:
        self._service, self.store = service, KernelStore(service.engine)

    def cached(self, request: KernelRequest) -> Record | None:
        return None if request.refresh else self.store.find(request.key())

    def _plain(self, request: KernelRequest) -> Spec:
        geometry = request.spec.geometry
        if geometry.points or geometry.law:
            raise BadInput(
                "geometry: needs a spec with a size; `snugmap show` prints one for a law"
            )
        plain = self._service.resolve(geometry)
        if plain.any_order:
            raise BadInput('geometry: `order = "any"` would leave the order of packed arrays open')
        return plain

    def inspect(self, request: KernelRequest) -> None:
        """Raises BadInput for a spec that cannot have a kernel."""
        Verifier(self._plain(request), request.bits, quiet).call(
            "read_kernel_formula", request.spec
        )

    def build(
        self, request: KernelRequest, progress: Progress = quiet, verify: bool | None = True
    ) -> Built:
        """With None, it is verified if it can be run here. Only a verified kernel is stored."""
        if record := self.cached(request):
            return record, self.store.sources(record["id"])
        plain = self._plain(request)
        verifier = Verifier(plain, request.bits, progress)
        verifier.choose_device(request.require_gpu, False)
        progress("scheduling the formula")
        made: Design = verifier.call("design_kernel", request)
        obstacle = "it was asked not to be" if verify is False else ""
        if not obstacle and verifier.backend != "gpu":
            obstacle = verifier.call("why_no_opencl")
        if obstacle and verify:
            raise Unavailable(obstacle)
        own = Request(made.geometry, request.bits, "solver")
        shape = self._service.derive(replace(own, tile=made.tile), progress)
        if shape["status"] != "proved":
            raise NoMap(f"the geometry's map is not proved, and accepts only {shape['range']}")
        texts = sources(made, self._service.maps.source(shape["id"]))
        record = {
            "id": sha256((request.key() + texts["cuda"]).encode()).hexdigest()[:20],
            "name": request.spec.name,
            "spec": request.spec.document(),
            "map_id": shape["id"],
            "range": shape["range"],
            "bits": request.bits,
            "signature": made.body.signature,
            **made.facts,
            "version": __version__,
            "created_at": now().isoformat(timespec="seconds"),
            "cached": False,
        }
        if obstacle:
            unchecked = dict.fromkeys(("backend", "verification", "execution"))
            return record | {"verified": False, "unverified": obstacle} | unchecked, texts
        progress("verifying it against the formula")
        try:
            found = verifier.on_device("check_kernel", plain, request.spec, made, texts)
        except NoMap as fault:
            raise NoMap(f"the kernel is wrong, and was not kept: {fault}") from fault
        record |= {"verified": True, "backend": found["verification"]["backend"]} | found
        kernel_id = self.store.add(request.key(), record, texts, request.refresh)
        return self.store.get(kernel_id) | {"cached": False}, self.store.sources(kernel_id)

    def obtain(
        self, request: KernelRequest, lang: str, progress: Progress, verify: bool | None
    ) -> tuple[Record, str]:
        record, texts = self.build(request, progress, verify)
        return record, _source_in(texts, lang)

    def source(self, kernel_id: str, lang: str) -> str:
        return _source_in(self.store.sources(kernel_id), lang)


def _source_in(texts: dict[str, str], lang: str) -> str:
    if lang not in texts:
        raise BadInput(f"lang: this kernel has {', '.join(texts)}")
    return texts[lang]
