# Add this to compose.yaml to put both workers on one NVIDIA GPU.
x-on-gpu: &on-gpu
  build:
    args:
      DEVICE: cuda
  environment:
    GPUCF_DEVICE: cuda # an error, rather than a quiet move to the CPU, if there is none
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]

services:
  worker: *on-gpu
  query-worker: *on-gpu
