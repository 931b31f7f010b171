# A PostgreSQL of Tithe's own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [postgres.yaml]
configMapGenerator:
  - name: tithe-settings
    behavior: merge
    literals: ["TITHE_DATABASE_URL=postgresql://tithe@tithe-postgres/tithe"]
secretGenerator:
  - {name: tithe-store, envs: [password.secret]}
generatorOptions:
  disableNameSuffixHash: true
