# A volume that every pod mounts at /shared: studies' files, and room for your data.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [claim.yaml]
configMapGenerator:
  - name: tithe-settings
    behavior: merge
    literals: [TITHE_STORAGE=/shared/studies]
generatorOptions:
  disableNameSuffixHash: true
patches:
  - target: {kind: Deployment, name: tithe-controller}
    patch: |
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: shared, persistentVolumeClaim: {claimName: tithe-shared}}}
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: shared, mountPath: /shared}}
  - target: {kind: RayCluster}
    patch: |
      - {op: add, path: /spec/headGroupSpec/template/spec/volumes/-, value: {name: shared, persistentVolumeClaim: {claimName: tithe-shared}}}
      - {op: add, path: /spec/headGroupSpec/template/spec/containers/0/volumeMounts/-, value: {name: shared, mountPath: /shared}}
      - {op: add, path: /spec/workerGroupSpecs/0/template/spec/volumes/-, value: {name: shared, persistentVolumeClaim: {claimName: tithe-shared}}}
      - {op: add, path: /spec/workerGroupSpecs/0/template/spec/containers/0/volumeMounts/-, value: {name: shared, mountPath: /shared}}
