# GPU workers, with your own PostgreSQL and S3 bucket.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tithe
resources: [../../base]
components: [../../components/gpu]
images:
  - {name: tithe, newName: tithe, newTag: 0.6.0-cuda} # newName: where you pushed it
configMapGenerator:
  - name: tithe-settings
    behavior: merge
    literals:
      - TITHE_DATABASE_URL=postgresql://tithe@postgres.example/tithe
      - TITHE_STORAGE=s3://tithe/studies
      - AWS_REGION=us-east-1
      - AWS_ENDPOINT_URL=http://s3.example:8333 # leave it out for Amazon's own
      - AWS_EC2_METADATA_DISABLED=true # leave it out to use the node's role
secretGenerator: # write it yourself, with PGPASSWORD, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
  - {name: tithe-store, envs: [store.secret]}
generatorOptions:
  disableNameSuffixHash: true
