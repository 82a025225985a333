"""From a spec in any form to the plain spec that it means, and its domain."""

import re
from pkgutil import resolve_name

from snugmap.domain.build import AnyDomain, any_domain_of, domain_of
from snugmap.domain.curved import is_curved
from snugmap.domain.fields import MAX_TEXT
from snugmap.domain.forms.printer import to_text
from snugmap.domain.forms.reading import Reading
from snugmap.domain.spec import Spec, read_spec
from snugmap.errors import BadInput

# By name, so that each reader's parser is imported only for its own form.
_READERS = {"loops": "loops:read_loops", "mask": "mask:read_mask", "isl": "isl_set:read_isl"}


def resolve(given: Spec) -> tuple[Spec, AnyDomain, list[str]]:
    """Also gives notes on what the reading left out."""
    if not given.form:
        return given, any_domain_of(given), []
    reading = Reading(given)
    try:
        resolve_name(f"{__package__}.{_READERS[given.form]}")(reading)
        spec = _plain(reading)
    except RecursionError as error:
        raise BadInput(f"{given.form}: nested too deeply") from error
    try:
        return spec, domain_of(spec), reading.notes
    except BadInput as error:
        place, _, cause = str(error).partition(": ")
        if not place.startswith("where"):
            raise
        if not (product := reading.product_in(reading.where)):
            raise BadInput(f"{given.form}: {cause}; it was read as `{spec.where}`") from error
        line = product.partition(": ")[0]
        raise BadInput(f"{line}: {cause}" if is_curved(spec) else product) from error


def _plain(reading: Reading) -> Spec:
    given, names = reading.given, ", ".join(reading.parameters) or "none"
    where = to_text(reading.where)
    if len(where) > MAX_TEXT:
        raise BadInput(
            f"{given.form}: its condition has {len(where):,} characters; the limit is {MAX_TEXT:,}"
        )
    fixed = {reading.renamed(name): value for name, value in given.fixed.items()}
    lengths = [reading.renamed(given.lengths)] if given.lengths else []
    for key, wanted in (("fix", fixed), ("lengths", lengths)):
        if unknown := [name for name in wanted if name not in reading.parameters]:
            raise BadInput(
                f"{key}: {unknown[0][:64]!r} is not a parameter of `{given.form}`, "
                f"whose parameters are: {names}"
            )
    assumed = [reading.renamed(given.assume)] if given.assume else []
    assumed += map(to_text, reading.assumed)
    if len(assumed) > 1:
        assumed = [f"({part})" if re.search(r"\b(or|if)\b", part) else part for part in assumed]
    order = list(map(reading.renamed, given.order)) or list(map(to_text, reading.order))
    return read_spec(
        {
            "name": given.name,
            "vars": reading.variables,
            "params": reading.parameters,
            "where": where,
            "order": "any" if given.any_order else order,
            "assume": " and ".join(assumed),
            "fix": fixed,
            "lengths": lengths[0] if lengths else None,
        }
    )
