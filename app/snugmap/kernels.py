"""Kernels behind the cache: what the command line and the jobs both call."""

from dataclasses import replace
from hashlib import sha256
from threading import Lock

from snugmap import __version__
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput, NoMap, Unavailable
from snugmap.kernel.emit.dialects import Design, TritonDesign, as_triton, sources
from snugmap.kernel.request import KernelRequest
from snugmap.request import Request
from snugmap.service import Service
from snugmap.store.kernels import KernelStore
from snugmap.store.record import Record
from snugmap.store.tables import now
from snugmap.tune.cards import CARDS
from snugmap.verifier import Progress, Verifier, quiet

Built = tuple[Record, dict[str, str]]  # the record, and the sources by language

_UNCHECKED = dict.fromkeys(("backend", "verification", "execution")) | {"verified": False}
_NOT_WANTED = "it was asked not to be"
_one_triton = Lock()  # its checks take a gigabyte, and callers may well want the same one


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
        obstacle = _NOT_WANTED if verify is False else ""
        if not obstacle and verifier.backend != "gpu":
            obstacle = verifier.call("why_no_opencl")
        if obstacle and verify:
            raise Unavailable(obstacle)
        shape = self._shape(made, request.bits, progress)
        texts = sources(made, self._service.maps.source(shape["id"]))
        record = {
            "id": sha256((request.key() + texts["cuda"]).encode()).hexdigest()[:20],
            "name": request.spec.name,
            "spec": request.spec.document(),
            "options": {
                k: v for k, v in request.document().items() if k not in ("spec", "refresh")
            },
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
            return record | _UNCHECKED | {"unverified": obstacle}, texts
        progress("verifying it against the formula")
        try:
            found = verifier.on_device("check_kernel", plain, request.spec, made, texts)
        except NoMap as fault:
            raise NoMap(f"the kernel is wrong, and was not kept: {fault}") from fault
        record |= {"verified": True, "backend": found["verification"]["backend"]} | found
        kernel_id = self.store.add(request.key(), record, texts, request.refresh)
        return self.store.get(kernel_id) | {"cached": False}, self.store.sources(kernel_id)

    def _shape(self, made: Design | TritonDesign, bits: int, progress: Progress) -> Record:
        own = Request(made.geometry, bits, "solver")
        shape = self._service.derive(replace(own, tile=made.tile), progress)
        if shape["status"] != "proved":
            raise NoMap(f"the geometry's map is not proved, and accepts only {shape['range']}")
        return shape

    def obtain(
        self, request: KernelRequest, lang: str, progress: Progress, verify: bool | None
    ) -> tuple[Record, str]:
        """A Triton source has its own facts, under `triton`. It is stored if the kernel is."""
        if lang != "triton":
            record, texts = self.build(request, progress, verify)
            return record, texts[lang]
        if (cached := self.cached(request)) and lang in cached:
            return cached, self.store.sources(cached["id"])[lang]
        facts, source = self._triton(request, progress, verify)
        record, _ = self.build(request, progress, None if facts["verified"] else False)
        if not (record["verified"] and facts["verified"]):
            return record | {lang: facts, "cached": False}, source
        self.store.add_source(record["id"], lang, source, facts)
        return self.store.get(record["id"]) | {"cached": False}, self.source(record["id"], lang)

    def source(self, kernel_id: str, lang: str) -> str:
        """Triton's is made and verified when it is first asked for."""
        if lang not in self.store.sources(kernel_id):
            with _one_triton:
                if lang not in (record := self.store.get(kernel_id)):
                    asked = record["options"] | {"spec": record["spec"]}
                    facts, source = self._triton(KernelRequest.from_document(asked), quiet, True)
                    self.store.add_source(kernel_id, lang, source, facts)
        return self.store.sources(kernel_id)[lang]

    def _triton(
        self, request: KernelRequest, progress: Progress, verify: bool | None
    ) -> tuple[Record, str]:
        plain = self._plain(request)
        verifier = Verifier(plain, request.bits, progress)
        verifier.choose_device(request.require_gpu, False)
        progress("scheduling the formula for Triton")
        made: TritonDesign = verifier.call("design_triton", request)
        obstacle = _NOT_WANTED if verify is False else verifier.call("why_no_triton")
        if obstacle and (verify or request.require_gpu):
            raise Unavailable(obstacle)
        shape = self._shape(made, request.bits, progress)
        source = as_triton(made, self._service.source(shape["id"], "triton"))
        facts = made.facts | {"map_id": shape["id"], "signature": made.signature}
        if obstacle:
            return facts | _UNCHECKED | {"unverified": obstacle, "compiled": []}, source
        architecture = max(80, (request.card or CARDS["h100"]).architecture)
        progress(f"compiling it for sm_{architecture}, and verifying it against the formula")
        facts["compiled"] = verifier.on_device(
            "compile_triton", plain, request.spec, made, source, architecture
        )
        try:
            found = verifier.on_device("check_triton", plain, request, made, source)
        except NoMap as fault:
            raise NoMap(f"the Triton source is wrong, and was not kept: {fault}") from fault
        return facts | {
            "verified": True,
            "backend": found["verification"]["backend"],
        } | found, source
