apiVersion: apps/v1
kind: Deployment
metadata:
  name: drainbot
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: drainbot}
  template:
    metadata:
      labels: {app.kubernetes.io/name: drainbot}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "3000"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would be DRAINBOT_* variables
      terminationGracePeriodSeconds: 80
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: drainbot}
      containers:
        - name: drainbot
          image: drainbot
          envFrom:
            - secretRef: {name: drainbot}
          env:
            - name: REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@redis:6379/0
          ports:
            - {name: http, containerPort: 3000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 3
          lifecycle:
            preStop:  # in http mode, requests arrive until the Service has dropped this pod
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/drainbot, readOnly: true}
            - {name: ssh, mountPath: /run/ssh, readOnly: true}
            - {name: state, mountPath: /var/lib/drainbot}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: drainbot}
        - name: ssh
          secret: {secretName: drainbot-ssh, defaultMode: 288}  # 0440
        - name: state  # the last entry seen, by which a Redis that lost entries is noticed
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: drainbot
  labels: {app.kubernetes.io/name: drainbot}
spec:
  selector: {app.kubernetes.io/name: drainbot}
  ports:
    - {name: http, port: 3000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: drainbot
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: drainbot}
