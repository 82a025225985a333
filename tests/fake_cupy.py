"""Runs a split's program down its GPU path, with NumPy for CuPy and MPI for NCCL.

The signatures are CuPy's. It shows that the calls pair up, and nothing about a GPU.
"""

import ctypes
import runpy
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
from mpi4py import MPI

WORLD, UINT8, STREAM = MPI.COMM_WORLD, 1, 7
groups = []


class Array(np.ndarray):
    data = property(lambda self: SimpleNamespace(ptr=self.ctypes.data))

    def get(self):
        return np.array(self)


class Communicator:
    def __init__(self, ndev, unique, rank):
        assert (ndev, unique, rank) == (WORLD.size, b"from rank 0", WORLD.rank)

    def _post(self, call, address, count, datatype, peer, stream):
        assert (datatype, stream, type(peer)) == (UINT8, STREAM, int)
        groups[-1].append(call([(ctypes.c_char * count).from_address(address), MPI.BYTE], peer))

    def send(self, *arguments):
        self._post(WORLD.Isend, *arguments)

    def recv(self, *arguments):
        self._post(WORLD.Irecv, *arguments)


def on_device(make):
    return lambda *arguments: make(*arguments).view(Array)


cupy, cuda = sys.modules["cupy"], sys.modules["cupy.cuda"] = ModuleType("cupy"), ModuleType("cuda")
vars(cupy).update(
    {name: on_device(getattr(np, name)) for name in ("array", "asarray", "empty", "full")}
)
vars(cupy).update(add=np.add, maximum=np.maximum, minimum=np.minimum, cuda=cuda)
cuda.runtime = SimpleNamespace(getDeviceCount=lambda: WORLD.size)
cuda.Device = lambda number: SimpleNamespace(pci_bus_id=str(number), use=lambda: None)
cuda.get_current_stream = lambda: SimpleNamespace(ptr=STREAM, synchronize=lambda: None)
cuda.nccl = SimpleNamespace(
    available=True,
    NCCL_UINT8=UINT8,
    NcclCommunicator=Communicator,
    get_unique_id=lambda: f"from rank {WORLD.rank}".encode(),
    groupStart=lambda: groups.append([]),
    groupEnd=lambda: MPI.Request.Waitall(groups.pop()),
)

del sys.argv[0]
program = runpy.run_path(sys.argv[0])
program["_Gpu"].launch = staticmethod(program["_Cpu"](WORLD).launch)
sys.excepthook = lambda *error: (sys.__excepthook__(*error), WORLD.Abort(1))
program["_main"]()
