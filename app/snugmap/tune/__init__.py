"""Chooses how to launch a workload on a device: prune, rank by a model, and time a few."""
