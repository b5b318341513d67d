# Kept for queries, so that a recompute never holds them up.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpucf-query-worker
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: gpucf, app.kubernetes.io/component: query-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpucf, app.kubernetes.io/component: query-worker}
    spec:
      enableServiceLinks: false # the Service named gpucf would set GPUCF_PORT to a URL
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 120 # to finish the batch in hand
      containers:
        - name: worker
          image: gpucf:0.1.0-cpu
          args: [worker]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: gpucf, key: redis-password}
            - name: GPUCF_URL
              value: redis://:$(REDIS_PASSWORD)@gpucf-redis:6379/0
            - {name: GPUCF_LOG_FORMAT, value: json}
            - {name: GPUCF_QUEUE, value: interactive}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "1", memory: 4Gi}
          # No liveness probe: a stuck worker exits by itself, and one without Redis should wait.
          readinessProbe:
            exec:
              command: [python, /opt/gpucf/worker_is_ready.py]
            periodSeconds: 30
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
