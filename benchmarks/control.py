"""How often random answers to `guided` give the true law, by the samples that a question gets.

It shows how much the evidence and the checks do without any model. Nothing is compiled.
"""

import argparse
from contextlib import suppress
from itertools import product
from unittest.mock import patch

from snugmap.domain.points import shown_points
from snugmap.errors import NoMap
from snugmap.evaluate.control import RandomModel
from snugmap.evaluate.domains import fresh_domains, paper_domains
from snugmap.propose import asking
from snugmap.propose.guided_points import point_law
from snugmap.propose.interview import Interview
from snugmap.propose.survey import survey

COMPARED = 1_000


def tries(domains, seeds):
    """For each, whether it gave the true law, and how many replies it drew."""
    for domain in domains:
        true = list(map(tuple, domain.shape.points(COMPARED).tolist()))
        evidence = survey(shown_points(true[:100]))
        for seed in range(seeds):
            attempts, right = [], False
            interview = Interview(RandomModel(f"{domain.name} {seed}"), attempts, 60, bool)
            with suppress(NoMap):
                right = point_law(interview, evidence).points(COMPARED) == true
            yield right, len(attempts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=30)
    options = parser.parse_args()
    suites = {"paper": paper_domains(), "fresh": fresh_domains(options.fresh_seed, 30)}
    for samples, suite in product((asking.MAX_SAMPLES, 32, 128), suites):
        with patch.object(asking, "MAX_SAMPLES", samples):
            right, replies = zip(*tries(suites[suite], options.seeds), strict=True)
        print(
            f"{suite}, {samples} samples a question: {sum(right)} of {len(right)} right, "
            f"{sum(replies) / len(replies):.0f} replies a try"
        )


if __name__ == "__main__":
    main()
