"""The page of a split's plan."""

import re
from xml.etree import ElementTree

import pytest

from processes import serving
from snugmap.web.dashboard.studio.ranks import Ranks
from snugmap.web.dashboard.studio.shards import drawn
from split_support import planned
from support import CATALOGUE, brute_force


def cells_of(svg):
    """The name of the GPU at each (across, down)."""
    runs = (
        (path[0].text, *map(int, run))
        for path in ElementTree.fromstring(svg)
        for run in re.findall(r"M(\d+) (\d+)h(\d+)", path.get("d"))
    )
    return {(x + n, y): name for name, x, y, length in runs for n in range(length)}


def picture(name, size):
    record = planned(name, size, 2, 2)
    (stage,), shards = record["stages"], record["shards"]
    ends = [shard["indices"][1] for shard in shards if shard["indices"]]
    boxes = [shard["boxes"] for shard in shards]
    return shards, drawn(stage["geometry"], stage["size"], boxes, ends, Ranks(2, 2))


@pytest.mark.parametrize(
    ("name", "size"), [("lower_triangle", {"n": 30}), ("carpet", {"level": 2})]
)
def test_every_point_has_its_shards_colour(name, size):
    shards, found = picture(name, size)
    points, wanted = brute_force(CATALOGUE[name], list(size.values()), 30), {}
    for shard in shards:
        if shard["indices"]:
            own = points[slice(*shard["indices"])]
        else:
            ((rows, columns),) = shard["boxes"]
            own = [(j, i) for i, j in points if i in range(*rows) and j in range(*columns)]
        wanted |= dict.fromkeys(own, "node {node}, GPU {gpu}".format(**shard))
    assert cells_of(found["svg"]) == wanted


def test_a_thin_band_is_straightened():
    cells = cells_of(picture("sliding_window", {"n": 10**6, "w": 100})[1]["svg"])
    assert len(cells) > 20_000 and len(set(cells.values())) == 4


def test_an_arrays_blocks_are_drawn_where_they_lie():
    cells = cells_of(Ranks(3, 1).homes([[0, 1, 4], [5, 7, 9]], [0, 1, 2, -1])["svg"])
    corners = [cells.get(cell, "")[:6] for cell in ((31, 15), (32, 15), (31, 16), (32, 16))]
    assert corners == ["node 0", "node 1", "node 2", ""]


def test_the_form_plans_or_keeps_what_was_typed():
    fields = {"text": "lower_triangle", "size": "n=100000", "nodes": 64, "gpus": 8, "seconds": 0}
    with serving("--roles", "none") as client:
        assert "spread" in client.get("/splits?example=normalised_distances").text
        page = client.post("/splits", data=fields).text
        assert len(set(re.findall(r"<title>(node.*?)<", page))) == 512 and len(page) < 300_000
        assert "modelled" in page and "Equal ranges" in page and "the program" not in page
        refused = client.post("/splits", data=fields | {"text": "<b>", "do": "json"})
        assert refused.status_code == 422 and "&lt;b&gt;</textarea>" in refused.text
        plan = client.post("/splits", data=fields | {"nodes": 1, "do": "json"})
        assert len(plan.json()["shards"]) == 8
