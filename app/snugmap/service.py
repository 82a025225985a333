"""The pipeline behind a cache: what the command line and the jobs both call."""

from dataclasses import asdict, replace
from functools import cached_property
from hashlib import sha256

from snugmap import __version__
from snugmap.direct.road import run_novel
from snugmap.domain.laws import read_law
from snugmap.domain.spec import Spec, read_spec, with_law
from snugmap.errors import BadInput, NoMap, Unavailable
from snugmap.hosted import configured_model
from snugmap.pipeline import Derivation, Inquiry, Pipeline
from snugmap.propose.model import Model
from snugmap.request import Request
from snugmap.settings import Settings
from snugmap.store.database import open_database
from snugmap.store.journal import Journal
from snugmap.store.maps import Maps
from snugmap.store.record import Record
from snugmap.store.tables import MapRow, now
from snugmap.verifier import Progress, Verifier, examine, quiet


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = open_database(settings)
        self.maps = Maps(self.engine)

    @cached_property
    def model(self) -> Model | None:
        return configured_model(self.settings)

    def key(self, request: Request) -> str:
        return request.key(self.settings.model)

    def inspect(self, request: Request) -> tuple[Spec, list[str], str]:
        """Raises BadInput for a geometry that cannot have a map. See `inspection.inspect`."""
        found: tuple[Spec, list[str], str] = examine(request.spec, "inspect")
        return found

    def resolve(self, spec: Spec) -> Spec:
        """The `where` or fractal spec that any spec means. Raises BadInput as `inspect` does."""
        if spec.points or spec.law:
            raise BadInput(
                f"{'points' if spec.points else 'law'}: a hand-written map is checked against a "
                "spec with a size; `snugmap show` prints one if the law has it"
            )
        return self.inspect(Request(spec))[0]

    def derive(
        self, request: Request, progress: Progress = quiet, job_id: str | None = None
    ) -> Record:
        key = self.key(request)
        if not request.refresh and (record := self.maps.find(key)):
            if request.satisfied_by(record):
                return record
            return self.verify(record["id"], progress, request.require_gpu, request.exhaustive)
        given = request
        spec, remarks, fingerprint = self.inspect(given)
        if spec.any_order:
            spec, fingerprint = Verifier(spec, request.bits, progress).call("ordered")
        request = replace(given, spec=spec)
        for remark in remarks:
            progress(remark)
        journal = Journal(self.engine, request.spec.document(), job_id)

        def noting(stage: str | None) -> None:
            if stage:
                journal.save()
            progress(stage)

        verifier = Verifier(request.spec, request.bits, noting)
        verifier.choose_device(request.require_gpu, request.exhaustive)
        model = None if request.proposer == "solver" else self.model
        map_id = None
        try:
            sharing = model and not request.refresh
            known = self._known(request, fingerprint, verifier) if sharing else None
            derivation = Pipeline(request, verifier, journal.attempts).derive(model, known)
            row = _row(request, key, fingerprint, derivation, model)
            row.facts["notes"] = remarks + derivation.notes
            if given.spec.document() != spec.document():
                row.facts["given"] = given.spec.document()
            map_id = self.maps.add(row, asdict(derivation.verified.run), request.refresh)
        except Unavailable as error:
            if request.proposer != "auto" or model is None:
                raise
            outage = f"{error}; the solver is used"
        finally:
            journal.save(map_id)
        if map_id:
            return self.maps.get(map_id) | {"cached": False}
        # Stored as the solver's, so that the model is tried again next time.
        progress(outage)
        record = self.derive(replace(given, proposer="solver"), progress, job_id)
        return record | {"notes": [*remarks, outage]}

    def _known(self, request: Request, fingerprint: str, verifier: Verifier) -> Inquiry | None:
        def serves(inquiry: Record) -> bool:
            protocols = [
                inquiry["asked_as"],
                *([inquiry["law"]["protocol"]] if inquiry["law"] else []),
            ]
            if not inquiry["law"] and inquiry.get("budget", {}) != request.budget.chosen():
                return False  # a miss says nothing about another budget
            return inquiry["model"] == self.settings.model and request.protocol in protocols

        earlier = [pair for pair in self.maps.inquiries(fingerprint) if serves(pair[1])]
        earlier.sort(key=lambda pair: pair[1]["law"] is None)
        specs = [read_spec(facts["spec"]) for facts, _ in earlier]
        found = verifier.call("first_equivalent", specs) if specs else None
        if found is None:
            return None
        facts, inquiry = earlier[found]
        return Inquiry(inquiry["law"], inquiry["energy"], inquiry["origin"] or facts["id"])

    def verify(
        self,
        map_id: str,
        progress: Progress,
        require_gpu: bool,
        exhaustive: bool,
        cpu_only: bool = False,
    ) -> Record:
        """Enumerates and measures a stored map again. One that fails is no longer served."""
        record = self.maps.get(map_id)
        spec = read_spec(record["spec"])
        novel = "function" in record.get("law", {})
        if "law" in record and not novel:
            spec = with_law(spec, read_law(record["law"]["law"]))
        verifier = Verifier(spec, record["bits"], progress)
        verifier.choose_device(require_gpu, exhaustive, cpu_only)
        progress(f"enumerating it on the {verifier.backend.upper()}")
        only = list(record["limits"].values()) if record["status"] == "enumerated" else None
        try:
            sources = self.maps.source(map_id), self.maps.pushed_source(map_id)
            run = run_novel(verifier, record, *sources) if novel else verifier.run(*sources, only)
        except NoMap as fault:
            self.maps.withdraw(map_id, f"on the {verifier.backend.upper()} {fault}")
        else:
            self.maps.add_run(map_id, asdict(run))
        return self.maps.get(map_id)


def _row(
    request: Request, key: str, fingerprint: str, derivation: Derivation, model: Model | None
) -> MapRow:
    candidate, proof = derivation.verified.candidate, derivation.verified.proof
    map_id = sha256((key + candidate.header + candidate.kernel).encode()).hexdigest()[:20]
    proved = proof.outcome == "proved"
    facts = {
        "id": map_id,
        "name": request.spec.name,
        "status": ("inferred" if request.spec.points else "proved") if proved else "enumerated",
        "proposer": "llm" if candidate.protocol else "solver",
        "model": model.name if model and candidate.protocol else None,
        "protocol": candidate.protocol,
        "derived_from": derivation.inquiry and derivation.inquiry.origin,
        "complexity": candidate.complexity,
        "cost": candidate.cost,
        "bits": request.bits,
        "spec": request.spec.document(),
        "range": candidate.range,
        "limits": dict(zip(request.spec.parameters, candidate.program.parameters, strict=True)),
        "proof": {"obligations": proof.obligations, "seconds": proof.seconds}
        if proved
        else {"undecided": proof.claim},
        "energy": {"inference": derivation.inference},
        "notes": derivation.notes,
        "version": __version__,
        "created_at": now().isoformat(timespec="seconds"),
    } | candidate.facts
    inquiry = None
    if model and derivation.inquiry:
        inquiry = asdict(derivation.inquiry) | {"model": model.name, "asked_as": request.protocol}
        inquiry["budget"] = request.budget.chosen()
    return MapRow(
        id=map_id,
        request_key=key,
        fingerprint=fingerprint,
        facts=facts,
        inquiry=inquiry,
        source=candidate.header,
        kernel=candidate.kernel,
        pushed=candidate.pushed_header,
        certificate=proof.certificate,
    )
