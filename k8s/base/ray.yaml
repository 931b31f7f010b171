apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: tithe-ray
spec:
  rayVersion: "2.61.0" # as in constraints.txt, and so in the image
  upgradeStrategy: {type: Recreate} # or KubeRay would leave the pods of the old image running
  authOptions: {mode: token, secretName: tithe-ray-token}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 120
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # it runs drivers and the first selection actor, and no trials
      dashboard-host: 0.0.0.0
      object-store-memory: "1000000000"
    template:
      spec:
        enableServiceLinks: false
        securityContext:
          runAsNonRoot: true
          runAsUser: 1000
          fsGroup: 1000
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: head
            image: tithe
            envFrom:
              - configMapRef: {name: tithe-settings}
              - secretRef: {name: tithe-store}
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
            securityContext:
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            volumeMounts: [{name: shared-memory, mountPath: /dev/shm}]
        volumes:
          - name: shared-memory
            emptyDir: {medium: Memory, sizeLimit: 2Gi}
  workerGroupSpecs:
    - groupName: workers
      minReplicas: 0
      maxReplicas: 8
      rayStartParams:
        object-store-memory: "1000000000"
      template:
        spec:
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: worker
              image: tithe
              envFrom:
                - configMapRef: {name: tithe-settings}
                - secretRef: {name: tithe-store}
              env: [{name: PGPASSWORD, value: ""}] # of that secret, only the storage's keys are for workers
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts: [{name: shared-memory, mountPath: /dev/shm}]
          volumes:
            - name: shared-memory
              emptyDir: {medium: Memory, sizeLimit: 2Gi}
