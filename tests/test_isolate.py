import subprocess
import sys

import psutil
import pytest

from snugmap import hosted
from snugmap.errors import Undecided
from snugmap.isolate import Child
from snugmap.run.energy import cpu_meter


@pytest.mark.parametrize(
    ("function", "argument", "seconds", "message"),
    [
        ("time:sleep", 60, 0.2, "did not finish in 0.2 s"),
        ("builtins:bytearray", 8 << 30, 60, "ran out of memory"),
        ("ctypes:string_at", 1, 60, "ended without a result: Segmentation fault"),
    ],
)
def test_limits_and_crashes_give_no_verdict(function, argument, seconds, message):
    child = Child("it", function, argument, seconds=seconds)
    with child, pytest.raises(Undecided, match=message):
        child.result(lambda: None)


def test_children_die_with_their_parent():
    script = """
from snugmap.isolate import Child
child = Child("it", "time:sleep", 60, seconds=60)
print(child._process.pid, flush=True)
child.result(lambda: None)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    assert not psutil.wait_procs([child], timeout=20)[1]


class Hoarder:
    """A back end that keeps 40 MB for each question, and says how many it has kept."""

    name, protocols = "hoarder", ()

    def load(self):
        self.kept = []

    def meter(self):
        return cpu_meter()

    def ask(self, question):
        self.kept.append(b"x" * 40_000_000)
        return len(self.kept)


def test_a_model_that_keeps_growing_is_loaded_afresh(monkeypatch):
    monkeypatch.setattr(hosted, "_MAX_GROWTH", 100_000_000)
    model = hosted.HostedModel(Hoarder())
    assert [model.ask(None, lambda: None)[0] for _ in range(5)] == [1, 2, 3, 1, 2]
