# CPU workers, with PostgreSQL and a shared volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tithe
resources: [../../base]
components: [../../components/postgres, ../../components/volume]
images:
  - {name: tithe, newName: tithe, newTag: 0.6.0-cpu} # newName: where you pushed it
