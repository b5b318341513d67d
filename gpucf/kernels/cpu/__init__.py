"""The primitives as Numba kernels, over NumPy views of the tensors."""

from gpucf.kernels.cpu.numba_backend import NumbaBackend

__all__ = ["NumbaBackend"]
