"""Divides a geometry, a kernel or a chain of kernels among nodes and their GPUs."""
