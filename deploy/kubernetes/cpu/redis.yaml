apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gpucf-redis
spec:
  serviceName: gpucf-redis
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: gpucf, app.kubernetes.io/component: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpucf, app.kubernetes.io/component: redis}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 60
      containers:
        - name: redis
          image: redis:7.4
          command:
            - redis-server
            - --dir
            - /data
            - --appendonly
            - "yes"
            - --appendfsync
            - always
            - --maxmemory
            - 2gb # half of the limit below, since rewriting the append-only file forks
            - --maxmemory-policy
            - noeviction
            - --requirepass
            - $(REDISCLI_AUTH)
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: gpucf, key: redis-password}
          ports:
            - {name: redis, containerPort: 6379}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          livenessProbe: # the port is open while the data loads, too
            tcpSocket: {port: redis}
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: gpucf-redis
spec:
  selector: {app.kubernetes.io/name: gpucf, app.kubernetes.io/component: redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
