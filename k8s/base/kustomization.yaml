apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, controller.yaml, ray.yaml, network-policies.yaml]
configMapGenerator:
  - name: tithe-settings
    literals:
      - TITHE_AUTOSCALE=true
      - TITHE_GPUS=0
      - TITHE_DASHBOARD_URL=http://127.0.0.1:8265 # where kubectl port-forward puts it
      - RAY_JOB_START_TIMEOUT_SECONDS=3600 # longer than Tithe allows for installing a study's packages
secretGenerator: # from ../make-secrets
  - {name: tithe-token, envs: [tithe-token.secret]}
  - {name: tithe-ray-token, envs: [ray-token.secret]}
generatorOptions:
  disableNameSuffixHash: true # Kustomize cannot follow names into a RayCluster
