"""The header: one file for C99, C++, CUDA and HIP."""

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from snugmap import __version__
from snugmap.domain.segments import point_fields
from snugmap.domain.spec import Spec
from snugmap.domain.tiling import tile_text
from snugmap.emit.helpers import C_TYPES
from snugmap.emit.launch import launch_helpers
from snugmap.emit.prefix import prefix_parts
from snugmap.emit.render import Renderer, indented
from snugmap.emit.tiles import range_functions
from snugmap.ir.expr import Expr, Op, Type, cast
from snugmap.ir.prefix import AnyProgram, PrefixProgram
from snugmap.ir.program import (
    MAX_COUNT,
    MAX_MAGNITUDE,
    TESTS,
    Body,
    Let,
    Program,
    coordinate_names,
    names_read,
    parameter_names,
    without_dead_code,
)
from snugmap.ir.table import MAX_ENTRIES, TableProgram

_PRELUDE = """\
#if !defined(__CUDACC_RTC__) && !defined(__HIPCC_RTC__)
#include <math.h>
#include <stdbool.h>
#endif

#ifndef SNUGMAP_INLINE
#if defined(__CUDACC_RTC__)
#define SNUGMAP_INLINE __device__ __forceinline__
#elif defined(__CUDACC__) || defined(__HIP__)
#define SNUGMAP_INLINE static __host__ __device__ inline __attribute__((always_inline, unused))
#elif defined(__GNUC__)
#define SNUGMAP_INLINE static inline __attribute__((always_inline, unused))
#else
#define SNUGMAP_INLINE static inline
#endif
#endif"""

_SIGNATURES = {
    "map": ("The point at an index below domain->count.", "$_point", "$_index index"),
    "rank": ("The index of a point of the domain.", "$_index", "$_point point"),
    "contains": ("Whether any point at all lies in the domain.", "bool", "$_point point"),
    "next": (
        "The point after a point of the domain. After the last, the result means nothing.",
        "$_point",
        "$_point point",
    ),
    "strip_length": (
        "How many points, from a point of the domain on, one strip may hold.",
        "$_index",
        "$_point point",
    ),
    "full": (
        "Whether every cell of a tile is a point, so that it needs no guard.",
        "bool",
        "$_point point",
    ),
} | {
    f"{line}_span": (
        f"So many tiles of a {line}, from any tile on, are all empty, all partial or all full.",
        "$_index",
        "$_point point",
    )
    for line in ("row", "column")
}

_NEXT_BY_RANK = [
    "const $_index index = $_rank(domain, point) + 1;",
    "return $_map(domain, index < domain->count ? index : 0);",
]


def _limits(name: str, low: int, high: int) -> str:
    least = "-2^30 <" if low == -MAX_MAGNITUDE else f"{low} <="
    return f"{least} {name} {'< 2^30' if high == MAX_MAGNITUDE else f'<= {high}'}"


def verified_range(spec: Spec, program: AnyProgram) -> str:
    limits = zip(spec.parameters, program.parameters, strict=True)
    parts = [_limits(name, *span) for name, span in limits]
    if isinstance(program, PrefixProgram) or (spec.tile and spec.cells):
        return parts[0]
    parts += [spec.assume] if spec.assume else []
    points = (
        f"fewer than 2^{MAX_COUNT[program.bits].bit_length()} {'tiles' if spec.tile else 'points'}"
    )
    small = "coordinates below 2^30 in magnitude"
    if spec.lengths:
        each = ", ".join([*parts, small])
        return f"fewer than 2^{MAX_ENTRIES.bit_length()} segments, {points} in all; in each, {each}"
    if isinstance(program, TableProgram):
        small = f"a bounding box within 2^{program.reach.bit_length()} of the origin"
        small += f", a table of fewer than 2^{MAX_ENTRIES.bit_length()} entries"
    return ", ".join([*parts, points, small])


def render_header(
    spec: Spec,
    program: AnyProgram,
    remarks: list[str],
    kind: type[Renderer] = Renderer,
) -> str:
    """`remarks` are paragraphs for the opening comment."""
    rendered = spec
    if isinstance(program, PrefixProgram):
        rendered = replace(spec, parameters=program.shape_parameters)
    renderer = kind(rendered)
    if isinstance(program, Program):
        code = _definitions(spec, program, renderer)
    elif isinstance(program, PrefixProgram):
        code = _prefix_definitions(rendered, program, renderer)
    elif program.shape:
        shape = _definitions(spec, program.shape, renderer).replace("$", "$_shape")
        code = f"// Part 1: the shape inside one segment.\n\n{shape}\n\n"
        code += f"// Part 2: a batch of segments, which is what you call.\n\n{program.source}"
    else:
        code = program.source
    walked = program.shape if isinstance(program, PrefixProgram) else program
    code += "\n\n" + launch_helpers(point_fields(spec), walked) + range_functions(spec)
    sections = ["#ifndef SNUGMAP_$_H\n#define SNUGMAP_$_H", _PRELUDE, code, "#endif\n"]
    return opening(spec, program, remarks) + "\n\n".join(sections).replace("$", spec.name)


def _definitions(spec: Spec, program: Program, renderer: Renderer) -> str:
    bodies = {name: without_dead_code(body) for name, body in program.functions().items()}
    shared = frozenset().union(*map(names_read, bodies.values()))
    init = without_dead_code(program.init, shared)
    (count,) = init.results
    aliases = (
        {count.value: "domain->count"}
        if count.op is Op.VAR and count.type is program.index_type
        else {}
    )
    constants = [
        s for s in init.statements if isinstance(s, Let) and s.name in shared - aliases.keys()
    ]
    fields = dict(zip(parameter_names(len(spec.parameters)), spec.parameters, strict=True))
    members = [f"int {name};" for name in spec.parameters]
    members += [f"{C_TYPES[c.value.type]} {renderer.name(c.name)};" for c in constants]
    fields |= {constant.name: renderer.name(constant.name) for constant in constants}
    in_domain = {name: f"domain->{field}" for name, field in fields.items()}
    coordinates = zip(coordinate_names(len(spec.variables)), spec.variables, strict=True)
    in_point = {name: f"point.{field}" for name, field in coordinates}

    renderer.places = in_domain
    functions = [_init(renderer, program, init)]
    for name, (_, _, argument) in _SIGNATURES.items():
        if name not in (*bodies, "next"):
            continue
        renderer.places = in_domain | aliases | ({} if name == "map" else in_point)
        lines = (
            list(_body(renderer, name, bodies[name], program)) if name in bodies else _NEXT_BY_RANK
        )
        lines = with_voids(lines, "domain", argument.split()[1])
        functions.append(_interface(name, lines))

    sections = [
        f"typedef {C_TYPES[program.index_type]} $_index;",
        f"typedef struct {{ int {', '.join(spec.variables)}; }} $_point;",
        "// One size of the geometry. Fill it with $_init, and pass it to a kernel by value.\n"
        + "\n".join(["typedef struct {", *indented(["$_index count;", *members]), "} $_domain;"]),
        *renderer.helpers.definitions.values(),
        *functions,
    ]
    return "\n\n".join(sections)


def _prefix_definitions(spec: Spec, program: PrefixProgram, renderer: Renderer) -> str:
    shape = _definitions(spec, program.shape, renderer).replace("$", "$_shape")
    types, lines = prefix_parts(program, spec.variables)
    sections = [
        "// Part 1: a shape, each size of which opens with the points of the sizes below.",
        shape,
        "// Part 2: its first `count` points, which is what you call.",
        *types,
        _initialiser(["count"], lines["init"]),
        *(_interface(name, lines[name]) for name in _SIGNATURES if name in lines),
    ]
    return "\n\n".join(sections)


def opening(spec: Spec, program: AnyProgram, remarks: list[str], mark: str = "//") -> str:
    what = ["the points of", json.dumps(spec.document())]
    if spec.tile:
        what = [
            f"the {tile_text(spec.tile)} tiles that hold a point of the geometry above.",
            "Along an axis, tile t starts at t times its side. `init` takes the same parameters.",
        ]
    paragraphs = [
        f"{spec.name}: a thread map, from a {program.bits}-bit index to {what[0]}",
        what[1],
        f"Verified range: {verified_range(spec, program)}.",
        *remarks,
        f"Generated by snugmap {__version__}. This file is yours, to use under any terms.",
    ]
    # Nothing in a comment may continue or end its line, as a backslash or a trigraph would.
    plain = (re.sub(r"[^ -~]|[\\?]", "_", paragraph) for paragraph in paragraphs)
    blocks = ("\n".join(f"{mark} {line}" for line in textwrap.wrap(text, 97)) for text in plain)
    return f"\n{mark}\n".join(blocks) + "\n\n"


def with_voids(lines: list[str], *arguments: str) -> list[str]:
    """A function's body, opening with a cast to void of each argument that it does not use."""

    def used(word: str) -> bool:
        return any(re.search(rf"(?<![\w.>]){word}\b", line) for line in lines)

    return [*(f"(void){word};" for word in arguments if not used(word)), *lines]


def _function(comment: str, head: str, lines: list[str]) -> str:
    return "\n".join([f"// {comment}", f"{head} {{", *indented(lines), "}"])


def _interface(name: str, lines: list[str]) -> str:
    comment, result, argument = _SIGNATURES[name]
    head = f"SNUGMAP_INLINE {result} $_{name}(const $_domain *domain, {argument})"
    return _function(comment, head, lines)


def _init(renderer: Renderer, program: Program, body: Body) -> str:
    names = parameter_names(len(program.parameters))
    arguments = [renderer.name(name) for name in names]
    lines = ["domain->count = 0;"]
    for name, argument, (low, high) in zip(names, arguments, program.parameters, strict=True):
        lines.append(f"if ({argument} < {low} || {argument} > {high}) return false;")
        lines.append(f"{renderer.places[name]} = (int){argument};")
    lines += renderer.block(body.statements)
    lines += [f"domain->count = {renderer.expr(cast(body.results[0], program.index_type))};"]
    return _initialiser(arguments, [*lines, "return true;"])


def _initialiser(arguments: list[str], lines: list[str]) -> str:
    signature = "".join(f", long long {argument}" for argument in arguments)
    return _function(
        "False, with a count of 0, outside the verified range. An empty size is valid.",
        f"SNUGMAP_INLINE bool $_init($_domain *domain{signature})",
        lines,
    )


def _body(renderer: Renderer, function: str, body: Body, program: Program) -> Iterator[str]:
    def converted(result: Expr, type: Type) -> str:
        return renderer.expr(cast(result, type))

    yield from renderer.block(body.statements)
    if function not in ("map", "next"):
        type = Type.BOOL if function in TESTS else program.index_type
        yield f"return {converted(body.results[0], type)};"
        return
    result = renderer.name("result")
    coordinates = [converted(coordinate, Type.I32) for coordinate in body.results]
    if sum(map(len, coordinates)) < 60:
        yield f"const $_point {result} = {{{', '.join(coordinates)}}};"
    else:
        yield from (f"const $_point {result} = {{", *(f"    {c}," for c in coordinates), "};")
    yield f"return {result};"
