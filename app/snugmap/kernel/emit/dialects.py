"""One text, as CUDA, as OpenCL, and inside a CuPy module."""

import keyword
import pprint
import re
from importlib.resources import files

from snugmap.kernel.emit.source import Body

_OPENCL_WORDS = (
    "kernel|global|local|constant|private|generic|half|pipe|uniform|read_only|write_only|read_write"
)
_OPENCL_TYPES = (
    r"(?:u?(?:char|short|int|long)|float|double|half)(?:2|3|4|8|16)|uchar|ushort|uint|ulong"
)
# OpenCL C has no `long long`, no standard headers, and keeps constant tables in their own space.
_TO_OPENCL = [
    (r"\blong long\b", "long"),
    (r"\b(\d+u?)ll\b", r"\1l"),
    (r"\b(0x[0-9a-f]+u?)ll\b", r"\1l"),
    (r"(?m)^#include .*\n", ""),
    (r"\bsqrtf\b", "sqrt"),
    (r"\bstatic const\b", "static __constant"),
    (rf"(?<!//)\b({_OPENCL_WORDS}|(?!float[24]\b)(?:{_OPENCL_TYPES}))\b(?=.*;)", r"\1_"),
]


def _part(name: str) -> str:
    return files("snugmap.kernel.emit").joinpath(name).read_text()


def _commented(remarks: str) -> str:
    return "".join(f"// {line}".rstrip() + "\n" for line in remarks.splitlines())


def as_cuda(remarks: str, header: str, body: Body) -> str:
    guard = f"SNUGMAP_KERNEL_{body.signature['name']}_H"
    parts = [f"#ifndef {guard}\n#define {guard}\n", _part("cuda.h"), header, _part("common.h")]
    return "\n".join([_commented(remarks), *parts, body.text, body.launcher, "#endif\n"])


def as_opencl(remarks: str, header: str, body: Body, reordered: bool) -> str:
    """With `reordered`, a compiler may add a row's terms in any order, as a GPU's threads do."""
    text = "\n".join([header, _part("common.h"), body.text])
    for pattern, replacement in _TO_OPENCL:
        text = re.sub(pattern, replacement, text)
    if reordered:
        text = text.replace(
            "if (range.full) {", "if (range.full) {\n#pragma clang fp reassociate(on)"
        )
    return "\n".join(
        [_commented(remarks + "\n\nBuild it with -cl-std=CL3.0."), _part("opencl.h"), text]
    )


def as_cupy(remarks: str, cuda: str, body: Body) -> str:
    signature = body.signature
    inputs = [each["name"] for each in signature["arrays"] if not each["output"]]
    outputs = [each["name"] for each in signature["arrays"] if each["output"]]
    declared = [*signature["parameters"], *inputs, "*", *(f"{name}=None" for name in outputs)]
    sizes = "".join(f"{name}, " for name in signature["parameters"])
    function = [
        f"def {python_name(signature['name'])}({', '.join(declared)}):",
        f'    """Gives {", ".join(outputs)}. An output that is passed in is filled, and else one is made."""',
        f"    return _run(({sizes.strip()}), [{', '.join(inputs + outputs)}])",
    ]
    return "\n".join(
        [
            "".join(f"# {line}".rstrip() + "\n" for line in remarks.splitlines()),
            _part("cupy.txt"),
            "",
            *function,
            "\n",
            f"_SIGNATURE = {pprint.pformat(signature, sort_dicts=False, width=100)}",
            "",
            '_SOURCE = r"""',
            cuda.partition("\n\n")[2].replace('"""', "") + '"""\n',
        ]
    )


def python_name(name: str) -> str:
    return name + "_" * keyword.iskeyword(name)
