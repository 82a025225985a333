"""Times whole kernels over a domain, beside the other ways to launch them."""
