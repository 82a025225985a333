"""Chooses a geometry's rivals, workloads and size. It runs in a child process."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import islpy as isl

from snugmap.bench import published
from snugmap.bench.suite import Method, Suite
from snugmap.bench.workloads import WORKLOADS
from snugmap.domain import sets
from snugmap.domain.affine import AffineDomain
from snugmap.domain.build import any_domain_of, domain_of, same_meaning
from snugmap.domain.catalogue import catalogue_files
from snugmap.domain.segments import point_fields
from snugmap.domain.spec import Spec, load_spec
from snugmap.errors import BadInput
from snugmap.run.bundle import UNCOUNTED, Bundle, Trial

# By catalogue name: the published maps, and NumPy's function.
_FAMILIES = {
    "lower_triangle": (published.triangle, "tril"),
    "condensed_pairs": (published.pairs, "triu"),
    "tetrahedron": (published.tetrahedron, ""),
}

_NEST = """\
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define floord(a, b) ((a) / (b) - ((a) % (b) < 0))
#define AT({axes}) \\
    do {{ const $_point point = {{{point}}}; VISIT($_rank(domain, point), point); }} while (0)
    {parameters}
    if (SNUGMAP_WORKER) return;
{pragma}
{loops}"""
_NEST_OPERATIONS = 3_000_000


def _nest(domain: AffineDomain, pragma: str = "") -> str:
    """The plain loops, as isl writes them; nothing if it gives up."""
    points = domain.parametric(domain.sorted_set).set_tuple_name("AT")
    order = isl.UnionMap.from_map(points.identity().reset_tuple_id(isl.dim_type.out))
    build = isl.AstBuild.from_context(isl.Set.universe(points.params().get_space()))
    loops = sets.within_budget(
        _NEST_OPERATIONS, lambda: build.node_from_schedule_map(order).to_C_str()
    )
    names = zip(domain.parameters, domain.spec.parameters, strict=True)
    return (loops or "") and _NEST.format(
        axes=", ".join(f"at_{axis}" for axis in domain.axes),
        point=", ".join(f"at_{name}" for name in domain.coordinates),
        parameters=" ".join(f"const int {own} = domain->{name};" for own, name in names),
        pragma=pragma,
        loops=loops,
    )


def _rivals(spec: Spec) -> tuple[list[Method], str]:
    if spec.cells:
        return published.fractal(spec), ""
    domain = any_domain_of(spec)
    if not isinstance(domain, AffineDomain):
        return [], ""
    nest = _nest(domain)
    rivals = [Method("plain loop nest", "nest", loop=nest, only="cpu")] if nest else []
    for name, (formulas, numpy) in _FAMILIES.items():
        if same_meaning(domain, domain_of(load_spec(catalogue_files()[name]))):
            pragma = f"#pragma omp parallel for collapse({len(domain.coordinates)})"
            loop = _nest(domain, f"{pragma} reduction(+ : sum) num_threads(workers)")
            collapse = Method("OpenMP collapse", "library", loop=loop, only="cpu")
            return [*rivals, *formulas(domain.spec), collapse], numpy
    return rivals, ""


def size_trial(spec: Spec, wishes: Mapping[str, Sequence[int]]) -> Trial:
    if set(wishes) != set(spec.parameters):
        raise BadInput(f"--size: must give {', '.join(spec.parameters) or 'nothing'}")
    if several := [n for n, values in wishes.items() if len(values) > 1 and n != spec.lengths]:
        raise BadInput(f"--size: {several[0]} takes one integer")
    size = [len(wishes[n]) if n == spec.lengths else wishes[n][0] for n in spec.parameters]
    return Trial(size, UNCOUNTED, lengths=list(wishes.get(spec.lengths or "", ())))


def suite(
    spec: Spec,
    source: str,
    bundle: Bundle,
    workloads: Sequence[str] = (),
    wishes: Mapping[str, Sequence[int]] | None = None,
) -> Suite:
    """Without `workloads`, it takes all that suit the geometry."""
    fields = list(point_fields(spec))
    if "distances" in workloads and len(fields) != 2:
        raise BadInput("--workload distances: needs a geometry with two coordinates")
    rivals, numpy = _rivals(spec)
    unsuited = {
        "distances": len(fields) != 2 or bool(spec.cells),
        "automaton": not spec.cells,
        "walk": not any(rival.kind == "nest" for rival in rivals),
    }
    chosen = list(dict.fromkeys(workloads)) or [w for w in WORKLOADS if not unsuited.get(w)]
    bundle = replace(bundle, trials=[], pushed_source=None)
    size = size_trial(spec, wishes) if wishes else None
    return Suite(
        source, fields, bundle, rivals, chosen, not spec.cells and not spec.law, size, numpy
    )
