"""The targets that are Python source: plain integers, NumPy and CuPy arrays, and Triton."""
