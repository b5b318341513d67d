"""The primitives as Numba kernels, over NumPy views of the tensors."""

from gpucf.kernels.cpu.backend import NumbaBackend

__all__ = ["NumbaBackend"]
