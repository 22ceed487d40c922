"""How kernels are compiled, cached and spread over threads, and what they are written with."""
