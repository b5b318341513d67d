apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpucf-worker
spec:
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1} # there may be no spare GPU for a new pod
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: worker
          image: gpucf:0.1.0-cuda
          env:
            - {name: GPUCF_DEVICE, value: cuda}
          resources:
            requests: {memory: 8Gi, nvidia.com/gpu: 1}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
