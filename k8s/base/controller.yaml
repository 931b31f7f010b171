apiVersion: apps/v1
kind: Deployment
metadata:
  name: tithe-controller
spec:
  replicas: 1
  strategy: {type: Recreate} # one launcher at a time; running studies carry on meanwhile
  selector:
    matchLabels: {app.kubernetes.io/name: tithe-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tithe-controller}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: tithe
          command: [tithe, serve, --host, 0.0.0.0, --ray-address, "http://tithe-ray-head-svc:8265", --wait, "900"]
          ports: [{name: http, containerPort: 8484}]
          envFrom:
            - configMapRef: {name: tithe-settings}
            - secretRef: {name: tithe-token}
            - secretRef: {name: tithe-store}
          env:
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: {name: tithe-ray-token, key: auth_token}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 190 # as long as --wait
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: scratch, mountPath: /tmp}]
      volumes: [{name: scratch, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata:
  name: tithe-controller
spec:
  selector: {app.kubernetes.io/name: tithe-controller}
  ports: [{name: http, port: 8484, targetPort: http}]
