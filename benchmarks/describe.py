"""Scores `snugmap describe`, with the configured model, on the phrases in phrases.txt.

A draft is right if it has the reference's points in the reference's order whenever all parameters
are positive. Names do not matter, except for parameters that the words name. The prompt was tuned
on the set `tuning` alone. "shown" marks a phrase for which a catalogue entry of the same meaning
was among the examples.
"""

import argparse
import json
import re
import statistics
import time
from collections import Counter
from dataclasses import replace
from itertools import permutations, product
from pathlib import Path

from snugmap.cli.common import open_service
from snugmap.describe import draft_spec
from snugmap.domain.build import domain_of, same_meaning
from snugmap.domain.catalogue import catalogue_files
from snugmap.domain.curved import is_curved
from snugmap.domain.spec import load_spec, read_spec
from snugmap.errors import NoMap
from snugmap.propose.words import read_draft


def phrases(wanted):
    for line in Path(__file__).with_name("phrases.txt").read_text().splitlines():
        part, words, first, second, *order = line.split(" | ")
        if part != wanted:
            continue
        if first.isdigit():
            draft = {"scale": int(first), "cells": [list(map(int, c)) for c in second.split()]}
        else:
            draft = {"vars": first.split(), "where": second, "order": " ".join(order).split()}
        yield words, read_draft(json.dumps({"spec": draft}), words)


def positive(spec):
    return domain_of(replace(spec, assume=" and ".join(f"{p} >= 1" for p in spec.parameters)))


def agree(one, other):
    """Curved sets have no decision procedure, so they are compared at small sizes."""
    if not (is_curved(one.spec) and is_curved(other.spec)):
        return same_meaning(one, other)
    sizes = product(range(1, 8), repeat=len(one.spec.parameters))
    return all(one.points(s, one.count(s)) == other.points(s, other.count(s)) for s in sizes)


def is_right(draft, reference, words):
    if draft.cells or reference.cells:
        return (draft.scale, {*draft.cells}) == (reference.scale, {*reference.cells})
    if len(draft.parameters) != len(reference.parameters):
        return False
    named = set(re.findall(r"\w+", words))
    return any(
        agree(positive(replace(draft, parameters=names)), positive(reference))
        for names in permutations(draft.parameters)
        if all(a == b or b not in named for a, b in zip(names, reference.parameters, strict=True))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=["held", "tuning"], nargs="?", default="held")
    service, tally, seconds = open_service(), Counter(), []
    for words, reference in phrases(parser.parse_args().set):
        start = time.perf_counter()
        try:
            answer = draft_spec(service, words)
            right = is_right(read_spec(answer["spec"]), reference, words)
            outcome, detail = "right" if right else "wrong", json.dumps(answer["spec"])
            shown = (load_spec(catalogue_files()[name]) for name in answer["related"])
            if any(is_right(example, reference, "") for example in shown):
                outcome += ", shown"
        except NoMap as miss:
            outcome, detail = "no draft", str(miss)
        seconds.append(time.perf_counter() - start)
        tally[outcome] += 1
        print(f"{outcome:13}{seconds[-1]:5.1f} s  {words}\n{'':18}{detail}", flush=True)
    print(f"{dict(tally)}; median {statistics.median(seconds):.1f} s")


if __name__ == "__main__":
    main()
