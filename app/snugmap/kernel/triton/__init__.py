"""A kernel as a Triton module, for formulas with matrix products."""
