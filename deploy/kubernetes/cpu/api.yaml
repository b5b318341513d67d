apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpucf-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: gpucf, app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpucf, app.kubernetes.io/component: api}
    spec:
      enableServiceLinks: false # the Service named gpucf would set GPUCF_PORT to a URL
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 30 # the pause below, and 20 s for requests in flight
      containers:
        - name: api
          image: gpucf:0.1.0-cpu
          args: [serve]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: gpucf, key: redis-password}
            - name: GPUCF_URL
              value: redis://:$(REDIS_PASSWORD)@gpucf-redis:6379/0
            - {name: GPUCF_LOG_FORMAT, value: json}
            - {name: GPUCF_HOST, value: 0.0.0.0}
            - {name: GPUCF_PORT, value: "8000"}
            - name: GPUCF_TOKEN
              valueFrom:
                secretKeyRef: {name: gpucf, key: token}
            - name: GPUCF_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: gpucf, key: read-token, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 2
          lifecycle:
            preStop: # requests still arrive until the Service has dropped this pod
              exec:
                command: [sleep, "5"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: gpucf
spec:
  selector: {app.kubernetes.io/name: gpucf, app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 8000, targetPort: http}
