"""The steps that read a geometry before any map is made. Each runs in a child process."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any

from snugmap.domain import picture
from snugmap.domain.affine import AffineDomain
from snugmap.domain.build import AnyDomain, domain_of, fingerprint, same_meaning
from snugmap.domain.forms.resolve import resolve
from snugmap.domain.points import require_distinct
from snugmap.domain.prefix import PrefixDomain
from snugmap.domain.scene import Limits, Scene, scene_of, shrunk
from snugmap.domain.spec import Spec, with_law
from snugmap.errors import BadInput
from snugmap.propose.acceptance import infer
from snugmap.propose.ordering import cheapest_order


def inspect(given: Spec) -> tuple[Spec, list[str], str]:
    """Refuses a bad geometry. Gives a good one's plain spec, notes on that, and its fingerprint."""
    if given.points:
        require_distinct(given.points)
        return given, [], sha256(repr(given.points).encode()).hexdigest()
    spec, domain, notes = resolve(given)
    return spec, notes, fingerprint(domain)


def ordered(spec: Spec) -> tuple[Spec, str]:
    """Replaces `order = "any"` by the cheapest order. Also gives the new fingerprint."""
    domain = _in_order(domain_of(spec))
    return domain.spec, fingerprint(domain)


def _in_order(domain: AnyDomain) -> AnyDomain:
    if not domain.spec.any_order:
        return domain
    order = cheapest_order(domain) if isinstance(domain, AffineDomain) else ()
    return domain_of(replace(domain.spec, order=order, any_order=False))


def _to_draw(
    given: Spec, wishes: picture.Wishes
) -> tuple[AnyDomain, picture.Wishes, dict[str, Any]]:
    """A wish may also replace a value in `fix`, which is often too large to draw.

    Gives the domain, the other wishes, and what the spec was read as.
    """
    assumed: list[str] = []
    if given.points and not given.law:
        law, assumed = infer(given.points)
        given = with_law(given, law)
    refixed = {
        n: values[0] for n, values in wishes.items() if n in given.fixed and len(values) == 1
    }
    _, domain, notes = resolve(replace(given, fixed=given.fixed | refixed))
    wishes = {name: values for name, values in wishes.items() if name not in refixed}
    domain = _in_order(domain)
    facts = {"spec": domain.spec.document(), "notes": notes + assumed}
    laws = domain.specs() if isinstance(domain, PrefixDomain) else {}
    return domain, wishes, facts | laws


def draw(given: Spec, wishes: picture.Wishes) -> dict[str, Any]:
    domain, wishes, facts = _to_draw(given, wishes)
    return facts | picture.draw(domain, wishes)


def scene(given: Spec, wishes: picture.Wishes, limits: Limits) -> tuple[Scene, dict[str, Any]]:
    """Also gives what the spec was read as. Large values in `fix` shrink, unless wished for."""
    if smaller := {n: value for n, value in shrunk(given).items() if n not in wishes}:
        with suppress(BadInput):
            if (found := scene(given, {**wishes, **smaller}, limits))[0].points:
                return found
    domain, wishes, facts = _to_draw(given, wishes)
    return scene_of(domain, wishes, limits), facts


def first_equivalent(spec: Spec, others: Sequence[Spec]) -> int | None:
    if not spec.is_plain:
        same = (n for n, other in enumerate(others) if replace(other, name=spec.name) == spec)
        return next(same, None)
    domain = domain_of(spec)
    return next(
        (
            n
            for n, other in enumerate(others)
            if other.is_plain and same_meaning(domain, domain_of(other))
        ),
        None,
    )
