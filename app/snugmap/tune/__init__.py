"""Chooses how to launch a workload on a GPU: prune, rank by a model, and time a few."""
