# The CPU deployment, with each gpucf-worker pod on an NVIDIA GPU of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../cpu
patches:
  - path: worker.yaml
