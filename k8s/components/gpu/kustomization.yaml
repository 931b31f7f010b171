# One GPU for each worker.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: tithe-settings
    behavior: merge
    literals: [TITHE_GPUS=1] # so that a study asks for a GPU while there are no workers yet
generatorOptions:
  disableNameSuffixHash: true
patches:
  - target: {kind: RayCluster}
    patch: |
      - {op: add, path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources/limits/nvidia.com~1gpu, value: 1}
      - op: add
        path: /spec/workerGroupSpecs/0/template/spec/tolerations
        value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
