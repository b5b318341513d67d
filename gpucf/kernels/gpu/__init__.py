"""The Triton back end, for CUDA. Under TRITON_INTERPRET=1 it also runs, slowly, on the CPU."""

from gpucf.kernels.gpu.triton_backend import TritonBackend

__all__ = ["TritonBackend"]
