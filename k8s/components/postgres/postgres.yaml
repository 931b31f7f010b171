apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tithe-postgres
spec:
  serviceName: tithe-postgres
  selector:
    matchLabels: {app.kubernetes.io/name: tithe-postgres}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tithe-postgres}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17
          ports: [{name: postgres, containerPort: 5432}]
          env:
            - {name: POSTGRES_USER, value: tithe}
            - {name: PGDATA, value: /var/lib/postgresql/data/tithe}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: tithe-store, key: PGPASSWORD}
          readinessProbe:
            exec: {command: [pg_isready, -h, 127.0.0.1, -U, tithe]}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: tithe-postgres
spec:
  selector: {app.kubernetes.io/name: tithe-postgres}
  ports: [{name: postgres, port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postgres
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tithe-postgres}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tithe-controller}
        - podSelector:
            matchLabels: {ray.io/cluster: tithe-ray, ray.io/node-type: head}
      ports: [{port: 5432}]
