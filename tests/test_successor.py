"""isl's successor is checked before it becomes `next`."""

import pytest

from listing import check_against_brute_force
from snugmap.domain.build import domain_of
from snugmap.emit.lower import lower
from snugmap.propose.solver import solve
from snugmap.propose.successor import successor
from snugmap.prove.proof import prove
from support import CATALOGUE, TRIANGLE, header, shape


def test_a_set_on_which_isl_errs_has_a_map(tmp_path):
    """At n=17206, m=17212, w=3, isl steps from (17205, 17203, 2, 17205) past j = 17205."""
    where = (
        "0 <= i < n and 0 <= j < m and 0 <= k < w <= l < n and j <= 2 * w + i + 1 "
        "and (j >= i + w + 1 or l >= j) and (j + i) % 2 == 0"
    )
    spec = shape("slip", "i j k l", "n m w", where, assume="n >= 0 and m >= 0 and w >= 0")
    program = lower(solve(domain_of(spec), 32))
    assert prove(domain_of(spec), program).outcome == "proved"
    check_against_brute_force(spec, header(spec, program), tmp_path, 3, 3)


@pytest.mark.parametrize("fault", ["skips", "strays", "is missing"])
def test_a_wrong_piece_is_noticed(fault):
    domain = domain_of(TRIANGLE)
    *others, (region, (i, j)) = sorted(
        domain.successor(), key=lambda piece: not piece[1][1].factors
    )
    last = {"skips": [(region, [i, j + 1])], "strays": [(region, [i, j - 1])], "is missing": []}
    domain.successor = lambda: others + last[fault]
    assert successor(domain) is None


@pytest.mark.parametrize("name", ["lower_triangle", "wavefront", "dilated_window", "red_cells"])
def test_a_right_successor_is_kept(name):
    assert successor(domain_of(CATALOGUE[name]))
