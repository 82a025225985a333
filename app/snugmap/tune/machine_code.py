"""Compiles a kernel for a GPU that need not be here, and reads what the compiler made of it."""

import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from snugmap.errors import BadInput, Unavailable

_REMEDY = "install the `tune` extra, which has NVRTC and nvdisasm"
_LINE = re.compile(
    r"^(?P<label>\.L_x_\d+):|/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?(?P<opcode>[\w.]+)"
    r"(?:.*`\((?P<target>\.L_x_\d+)\))?",
    re.MULTILINE,
)

Loop = range  # of positions in the code


@dataclass(frozen=True)
class MachineCode:
    registers: int
    opcodes: list[str]  # without the slow paths that the kernel calls
    jumps: dict[int, int]  # from the position of a branch to that of its target

    @cached_property
    def loops(self) -> list[Loop]:
        ends = {target: branch for branch, target in self.jumps.items() if target < branch}
        return [range(start, end + 1) for start, end in ends.items()]

    def inside(self, outer: Loop) -> list[Loop]:
        """The loops directly within a stretch of code, the longest first."""
        within = [n for n in self.loops if n != outer and n.start in outer and n[-1] in outer]
        direct = [
            n for n in within if not any(m != n and n.start in m and n[-1] in m for m in within)
        ]
        return sorted(direct, key=len, reverse=True)

    def own(self, loop: Loop) -> Counter[str]:
        """The instructions of one round, without those of inner loops."""
        inner = self.inside(loop)
        return Counter(self.opcodes[n] for n in loop if not any(n in other for other in inner))


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise Unavailable(f"{name} is missing; {_REMEDY}") from error


def _cubin(source: str, architecture: int) -> bytes:
    nvrtc = _library("cuda.bindings.nvrtc")
    try:
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    except RuntimeError as error:
        raise Unavailable(f"NVRTC cannot be loaded; {_REMEDY}") from error
    if architecture not in (known := nvrtc.nvrtcGetSupportedArchs()[1]):
        listed = ", ".join(map(str, known))
        raise BadInput(f"--device: this NVRTC has no architecture {architecture}, only {listed}")
    (failed,) = nvrtc.nvrtcCompileProgram(program, 1, [f"-arch=sm_{architecture}".encode()])
    what = "ProgramLog" if int(failed) else "CUBIN"
    output = bytes(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
    getattr(nvrtc, f"nvrtcGet{what}")(program, output)
    nvrtc.nvrtcDestroyProgram(program)
    if int(failed):
        raise Unavailable(f"NVRTC failed: {output.rstrip(bytes(1)).decode()[:300]}")
    return output


def compile_for(source: str, kernel: str, architecture: int) -> MachineCode:
    disassembler = _library("cuda.pathfinder").find_nvidia_binary_utility("nvdisasm")
    if not disassembler:
        raise Unavailable(f"nvdisasm is missing; {_REMEDY}")
    with TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cubin")).write_bytes(_cubin(source, architecture))
        listing = subprocess.run(
            [disassembler, path], capture_output=True, text=True, check=True
        ).stdout
    count = rf"EIATTR_REGCOUNT[^@]*@\({kernel}\)\s*/\*\w+\*/\s*\.word\s+(\w+)"
    (registers,) = re.findall(count, listing)
    code = re.split(r"^//-{5}|^\$", listing.partition(f"\n.text.{kernel}:")[2], flags=re.MULTILINE)[
        0
    ]
    opcodes: list[str] = []
    labels, branches = {}, {}
    for line in _LINE.finditer(code):
        if line["label"]:
            labels[line["label"]] = len(opcodes)
            continue
        if line["opcode"].startswith("BRA"):
            branches[len(opcodes)] = line["target"]
        opcodes.append(line["opcode"])
    jumps = {at: labels[target] for at, target in branches.items() if labels.get(target, at) != at}
    end = max([*jumps, *(at for at, opcode in enumerate(opcodes) if opcode == "EXIT")]) + 1
    return MachineCode(int(registers, 16), opcodes[:end], jumps)
