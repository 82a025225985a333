"""The steps of a derivation that use a solver or native code. Each runs in a child process."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from snugmap.candidate import Candidate
from snugmap.domain.build import (
    Domain,
    FormulaDomain,
    TableDomain,
    any_domain_of,
    domain_of,
    sizes_near,
)
from snugmap.domain.curved import CurvedDomain
from snugmap.domain.fractal_tiles import FractalTiles
from snugmap.domain.laws import SelfSimilar, read_law
from snugmap.domain.points import shown_points
from snugmap.domain.prefix import PrefixDomain
from snugmap.domain.segments import SEGMENTS, SegmentedDomain
from snugmap.domain.spec import Spec, with_law
from snugmap.domain.tiling import tile_text
from snugmap.emit import kernels
from snugmap.emit.header import render_header, verified_range
from snugmap.emit.lower import lower
from snugmap.emit.python.module import python_sources
from snugmap.errors import BadInput, NoMap
from snugmap.ir.cost import CONSTANT, LOGARITHMIC, WALK, complexity, static_cost
from snugmap.ir.interpret import Instance, Refused
from snugmap.ir.prefix import AnyProgram, PrefixProgram
from snugmap.ir.program import Estimate, Locate, Program, Span, statements_in
from snugmap.ir.table import TableProgram
from snugmap.propose import evidence
from snugmap.propose.acceptance import accept, infer
from snugmap.propose.assemble import assemble
from snugmap.propose.descent import descent_program
from snugmap.propose.prefix import prefix_program
from snugmap.propose.questions import Law
from snugmap.propose.solver import solve
from snugmap.propose.survey import survey
from snugmap.propose.tables import table_program
from snugmap.prove import certificate
from snugmap.prove.proof import prove
from snugmap.prove.verdict import Verdict
from snugmap.run import plan
from snugmap.run.bundle import Bundle
from snugmap.run.devices import Cpu, Device, Gpu, best_device
from snugmap.run.energy import Energy, cpu_meter
from snugmap.run.enumeration import Mismatch, enumerate_bundle
from snugmap.run.execution import measure_execution
from snugmap.run.plan_curves import plan_curves
from snugmap.run.plan_descent import plan_descent
from snugmap.run.plan_prefix import plan_prefix
from snugmap.run.plan_segments import plan_segments

_SEARCH_COST = 16 * 10  # as a bisection is charged: 16 rounds, each a load and six operations


def gather(spec: Spec, protocol: str) -> object:
    if spec.points:
        shown = shown_points(spec.points)
        return survey(shown) if protocol == "guided" else shown
    if spec.law:
        raise NoMap("a `law` spec leaves a model nothing to infer")
    return (evidence.measure if protocol == "guided" else evidence.first_points)(domain_of(spec))


def draft(spec: Spec, bits: int, law: Law | None) -> tuple[Candidate | NoMap, Energy]:
    """The candidate from a model's law or, without one, from the solver; and what it cost."""
    meter = cpu_meter()
    try:
        if spec.points or spec.law:
            return _draft_sequence(spec, bits, law), meter.stop()
        if spec.tile and spec.cells:
            return candidate(spec, descent_program(FractalTiles(spec), bits), None), meter.stop()
        domain = domain_of(spec)
        if isinstance(domain, TableDomain) and not law:
            return candidate(spec, table_program(domain, bits), None), meter.stop()
        program = assemble(domain, bits, law) if law else solve(domain, bits)
        if law:
            _screen(domain, program)
        return candidate(spec, lower(program), law and law["protocol"]), meter.stop()
    except NoMap as error:
        return error, meter.stop()


def _draft_sequence(spec: Spec, bits: int, law: Law | None) -> Candidate:
    """A model's law is judged as it stands. The solver only writes the code for it."""
    try:
        if law:
            pattern = read_law(law.get("pattern"))
            notes = accept(pattern, spec.points)
        else:
            pattern, notes = (spec.law, []) if spec.law else infer(spec.points)
        domain = PrefixDomain(with_law(spec, pattern), pattern)
    except BadInput as error:
        raise NoMap(str(error)) from error
    drafted = candidate(domain.spec, prefix_program(domain, bits), law and law["protocol"])
    return replace(drafted, facts=domain.specs(), notes=notes)


def _screen(domain: Domain, program: Program) -> None:
    """Most wrong maps fail on their first points, which gives a model the clearest feedback."""
    sizes = list(sizes_near(domain, range(4)))
    for size in islice(sizes, 0, None, 1 + len(sizes) // 16):
        place = ", ".join(f"{n}={v}" for n, v in zip(domain.spec.parameters, size, strict=True))
        try:
            instance = Instance(program, size)
        except Refused:
            continue
        for index, expected in enumerate(domain.points(size, 40)):
            try:
                got = instance.map(index)
            except ArithmeticError as error:
                raise NoMap(f"at {place}, index {index}: {error}") from error
            if got != expected:
                raise NoMap(f"at {place}, index {index} gives {got}, where {expected} is right")


def candidate(
    spec: Spec, program: AnyProgram, protocol: str | None, proved: bool = True, credit: str = ""
) -> Candidate:
    """Renders a lowered program, unless its cost rules it out."""
    table = isinstance(program, TableProgram)
    formula = program if isinstance(program, Program) else program.shape
    fractal = bool(spec.cells) or isinstance(spec.law, SelfSimilar)
    order = complexity(formula, fractal) if formula else CONSTANT
    order = LOGARITHMIC if table and order == CONSTANT else order
    if order == WALK:
        raise NoMap(
            "a loop in it runs over neither digits nor levels, so it counts as not O(1) or O(log N)"
        )
    author = f"a language model (protocol: {protocol})" if protocol else "the analytic solver"
    claim = (
        "Proved for that whole range, machine arithmetic included."
        if proved
        else "Not proved: every index of every size in that range was run instead."
    )
    proposer = "llm" if protocol else "solver"
    command = f"snugmap derive {spec.name}.json --bits {program.bits} --proposer {proposer}"
    remarks = [
        f"{claim} The map is {order}, and comes from {author}.",
        f"To regenerate it, save the spec above and run: {command}",
    ]
    if spec.tile:
        remarks[1] = f"To regenerate this part too, add --tile {tile_text(spec.tile)}."
    if spec.points:
        remarks = [
            f"That law was inferred, by {author}, from the first {len(spec.points):,} points. "
            "It gives every one of them, and nothing else vouches for it.",
            f"Against the law: {claim[0].lower()}{claim[1:]} The map is {order}.",
            "To regenerate the code, save the spec above and run: "
            + command.replace("--proposer llm", "--proposer solver"),
        ]
    remarks[0] += credit and f" {credit}"
    statements = statements_in(formula.map) if formula else ()
    estimates = any(isinstance(s, Locate) and isinstance(s.method, Estimate) for s in statements)
    pushed = None
    if estimates:
        pushed = kernels.PUSHED_OPENING + render_header(spec, program, [], kernels.PushingRenderer)
    header = render_header(spec, program, remarks)
    kernel = kernels.kernel_source(spec, table and not spec.tile)
    return Candidate(
        spec,
        program,
        protocol,
        header,
        pushed,
        kernel,
        order,
        (static_cost(formula) if formula else 0) + (_SEARCH_COST if table else 0),
        verified_range(spec, program),
        remarks=remarks,
        credit=credit,
    )


def printed(candidate: Candidate) -> dict[str, str]:
    """Its source in the languages other than C."""
    if isinstance(candidate.program, TableProgram):
        return {}
    return python_sources(candidate.spec, candidate.program, candidate.remarks)


def narrowed(spec: Spec, undecided: Candidate) -> Candidate | None:
    """The same code, accepting only as many sizes as can be run whole."""
    domain = any_domain_of(spec)
    program = undecided.program
    if spec.tile:  # a run samples the cells of tiles, and so cannot stand in for the proof
        return None
    if isinstance(program, PrefixProgram):
        first = program.stages[0]
        stage = first._replace(reach=min(first.reach, plan.FALLBACK_INDICES))
        program = replace(program, stages=(stage,))
    elif isinstance(domain, FormulaDomain) and (
        (ranges := plan.fallback_ranges(domain, program.parameters)) is not None
    ):
        program = replace(program, parameters=ranges)
    else:
        return None
    small = candidate(spec, program, undecided.protocol, False, undecided.credit)
    return replace(small, facts=undecided.facts, notes=undecided.notes, targets=printed(small))


def proof(spec: Spec, program: AnyProgram) -> Verdict:
    with certificate.collecting() as queries:
        verdict = prove(any_domain_of(spec), program)
    parameters = program.shape_parameters if isinstance(program, PrefixProgram) else spec.parameters
    names = {f"p{n}": name for n, name in enumerate(parameters)}
    names |= {f"x{n}": name for n, name in enumerate(spec.variables)}
    if verdict.outcome == "proved":
        script = certificate.script(spec.name, program.bits, names, queries)
        return replace(verdict, certificate=zlib.compress(script.encode(), 1))
    names["index"] = "index"
    claim = re.sub(r"\b[px]\d(?![^\W_])", lambda m: names.get(m[0], m[0]), verdict.claim)
    witness = {name: verdict.witness[own] for own, name in names.items() if own in verdict.witness}
    return replace(verdict, claim=claim, witness=witness)


def bundle(
    spec: Spec, bits: int, header: str, pushed: str | None, only: Sequence[Span] | None
) -> Bundle:
    """`only` is the range of an unproved map, every size of which must be run."""
    domain = any_domain_of(spec)
    table = isinstance(domain, TableDomain)
    tail = "#define SNUGMAP_STRIPS\n" * (f" {spec.name}_strip_length(" in header)
    tail += kernels.kernel_source(spec, table) + kernels.checker_source(domain)
    if spec.tile and spec.cells:
        trials = plan_descent(FractalTiles(spec))
    elif isinstance(domain, SegmentedDomain):
        trials = plan_segments(domain, bits)
    elif isinstance(domain, CurvedDomain):
        trials = plan_curves(domain, bits)
    elif isinstance(domain, PrefixDomain):
        trials = plan_prefix(domain, bits, only[0][1] if only else None)
    else:
        trials = plan.plan(domain, bits) if only is None else plan.plan_every_size(domain, only)
    return Bundle(
        name=spec.name,
        parameters=[SEGMENTS if name == spec.lengths else name for name in spec.parameters],
        axes=len(domain.coordinates),
        source=header + tail,
        pushed_source=pushed and pushed + tail,
        tiles=kernels.tiles(spec),
        trials=trials.trials,
        exhaustive_trials=trials.exhaustive,
        workloads=trials.workloads,
        proved=only is None,
        table=table,
        tile_samples=plan.tile_samples(spec.tile),
    )


def _device(backend: str, folder: Path) -> Device:
    return Gpu() if backend == "gpu" else Cpu(folder, brief=True)


def choose_backend(require_gpu: bool) -> str:
    return best_device(Path(), require_gpu).backend


def enumeration(work: Bundle, backend: str, folder: Path, exhaustive: bool) -> dict[str, Any]:
    try:
        if not work.proved:
            enumerate_bundle(work, Cpu(folder, trapping=True), exhaustive)
        return enumerate_bundle(work, _device(backend, folder), exhaustive)
    except Mismatch as error:
        raise NoMap(str(error)) from error


def execution(work: Bundle, backend: str, folder: Path) -> dict[str, Any]:
    return measure_execution(work, _device(backend, folder))
