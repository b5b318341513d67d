# Needs a Secret named gpucf, with the keys redis-password and token; see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - redis.yaml
  - api.yaml
  - worker.yaml
  - query-worker.yaml
