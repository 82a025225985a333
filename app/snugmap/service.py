"""The pipeline behind a cache: what the command line and the jobs both call."""

from copy import copy
from dataclasses import asdict, replace
from functools import cached_property

from snugmap.domain.spec import Spec, read_spec
from snugmap.domain.tiling import tiled
from snugmap.errors import BadInput, DatabaseDown, NoMap, Unavailable
from snugmap.pipeline import Inquiry, Pipeline
from snugmap.propose.model import Model
from snugmap.records import (
    is_novel,
    map_row,
    predates_targets,
    stored_spec,
    tile_of,
    tiled_row,
    unproved_range,
    why_only_c,
)
from snugmap.request import Request
from snugmap.settings import Settings
from snugmap.store.database import open_database
from snugmap.store.journal import Journal
from snugmap.store.maps import Maps
from snugmap.store.record import Record
from snugmap.tiling import tile_verifier, verified_tiles, with_tiles
from snugmap.verifier import Progress, Run, Verifier, examine, quiet

Inspection = tuple[Spec, list[str], str]


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = open_database(settings)
        self.maps = Maps(self.engine)
        self.model_name = settings.model

    def without_model(self) -> "Service":
        plain = copy(self)
        plain.model, plain.model_name = None, None
        return plain

    @cached_property
    def model(self) -> Model | None:
        from snugmap.hosted import configured_model  # the solver does without this import

        return configured_model(self.settings)

    def key(self, request: Request) -> str:
        return request.key(self.model_name)

    def inspect(self, request: Request) -> Inspection:
        """Raises BadInput for a geometry that cannot have a map. See `inspection.inspect`."""
        found: Inspection = examine(request.spec, "inspect")
        if request.tile:
            tiled(found[0], request.tile)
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
        if record := self._cached(request, progress):
            return record
        if request.tile:
            return self._derive_tiles(request, progress, job_id)
        return self._derive_map(request, self.inspect(request), progress, job_id)

    def _cached(self, request: Request, progress: Progress) -> Record | None:
        record = None if request.refresh else self.maps.find(self.key(request))
        if record is None or request.satisfied_by(record):
            return record
        return self.verify(record["id"], progress, request.require_gpu, request.exhaustive)

    def _derive_map(
        self, given: Request, inspection: Inspection, progress: Progress, job_id: str | None
    ) -> Record:
        spec, remarks, fingerprint = inspection
        if spec.any_order:
            spec, fingerprint = Verifier(spec, given.bits, progress).call("ordered")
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
            row = map_row(request, self.key(given), fingerprint, derivation, model)
            row.facts["notes"] = remarks + derivation.notes
            if given.spec.document() != spec.document():
                row.facts["given"] = given.spec.document()
            map_id = self.maps.add(row, asdict(derivation.verified.run), request.refresh)
        except Unavailable as error:
            if request.proposer != "auto" or model is None or isinstance(error, DatabaseDown):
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

    def _derive_tiles(self, request: Request, progress: Progress, job_id: str | None) -> Record:
        plain = replace(request, tile=())
        base = self._cached(plain, progress) or self._derive_map(
            plain, self.inspect(request), progress, job_id
        )
        if predates_targets(base) and request.proposer == "solver":
            base = self.derive(replace(plain, refresh=True), progress, job_id)
        if not self.maps.find(self.key(plain)):  # the model was out of reach, and is tried again
            record = self.derive(replace(request, proposer="solver"), progress, job_id)
            return record | {"notes": base["notes"]}
        verifier = Verifier(read_spec(base["spec"]), request.bits, progress)
        verifier.choose_device(request.require_gpu, request.exhaustive)
        tiles = verified_tiles(verifier, request.tile)
        run = Run(base["enumeration"], base["energy"]["execution"])
        if run.enumeration["backend"] != verifier.backend:
            run = self._rerun(verifier, base)
        row = tiled_row(self.maps, base, self.key(request), tiles)
        map_id = self.maps.add(row, asdict(with_tiles(run, tiles.run)), request.refresh)
        return self.maps.get(map_id) | {"cached": False}

    def source(self, map_id: str, lang: str = "c") -> str:
        """Python is run against the spec when it, or Triton, is first asked for."""
        if lang == "c":
            return self.maps.source(map_id)
        record, targets = self.maps.get(map_id), self.maps.targets(map_id)
        if lang not in targets:
            raise BadInput(f"lang: {lang} is not there for this map; {why_only_c(record)}")
        source, checked = targets[lang]
        if not checked:
            verifier = Verifier(stored_spec(record), record["bits"], quiet)
            verifier.call(
                "check_python",
                record["bits"],
                targets["python"][0],
                unproved_range(record),
                tile_of(record),
            )
            self.maps.mark_checked(map_id)
        return source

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
        verifier = Verifier(stored_spec(record), record["bits"], progress)
        verifier.choose_device(require_gpu, exhaustive, cpu_only)
        progress(f"enumerating it on the {verifier.backend.upper()}")
        suspect = record["tiles"]["of"] if "tiles" in record else map_id
        try:
            run = self._rerun(verifier, record)
            suspect = map_id
            if tile := tile_of(record):
                tiles = tile_verifier(verifier, tile).run(*self._sources(map_id), None)
                run = with_tiles(run, tiles)
        except NoMap as fault:
            self.maps.withdraw(suspect, f"on the {verifier.backend.upper()} {fault}")
        else:
            self.maps.add_run(map_id, asdict(run))
        return self.maps.get(map_id)

    def _sources(self, map_id: str) -> tuple[str, str | None]:
        return self.maps.source(map_id), self.maps.pushed_source(map_id)

    def _rerun(self, verifier: Verifier, record: Record) -> Run:
        """Of the points' map, without any tiles."""
        sources = self._sources(record["id"])
        if is_novel(record):
            from snugmap.direct.road import run_novel

            return run_novel(verifier, record, *sources)
        return verifier.run(*sources, unproved_range(record))
