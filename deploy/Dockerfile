# From the repository's root:
#   docker build -f deploy/Dockerfile -t gpucf:VERSION-cpu .
#   docker build -f deploy/Dockerfile -t gpucf:VERSION-cuda --build-arg DEVICE=cuda .
ARG DEVICE=cpu

FROM python:3.11-slim-bookworm AS cpu
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY scripts/constraints.txt /opt/gpucf/
RUN pip install --no-cache-dir --constraint /opt/gpucf/constraints.txt \
    --index-url "$TORCH_INDEX" torch

# PyPI's torch brings the CUDA libraries and Triton; the host brings the driver.
FROM python:3.11-slim-bookworm AS cuda
ARG TORCH_INDEX=https://pypi.org/simple
# Triton compiles C at run time, against the Python headers that this image already has.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
COPY scripts/constraints.txt /opt/gpucf/
RUN pip install --no-cache-dir --constraint /opt/gpucf/constraints.txt \
    --index-url "$TORCH_INDEX" torch
# Where some Kubernetes platforms mount the driver, which Triton looks for on this path too.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM ${DEVICE} AS gpucf
RUN --mount=target=/source \
    pip install --no-cache-dir --constraint /opt/gpucf/constraints.txt /source \
    && useradd --uid 10001 --user-group --create-home gpucf \
    && install -d -o gpucf -g gpucf /var/cache/gpucf
COPY deploy/worker_is_ready.py /opt/gpucf/
ENV NUMBA_CACHE_DIR=/var/cache/gpucf/numba \
    TRITON_CACHE_DIR=/var/cache/gpucf/triton
USER 10001:10001
WORKDIR /home/gpucf
# Numba's kernels, for this model of processor. Triton's need a GPU, so they wait for a first start.
RUN ["python", "-c", "from gpucf.kernels.choose import choose_backend; choose_backend('cpu').warm_up()"]
ENTRYPOINT ["gpucf"]
CMD ["worker"]
