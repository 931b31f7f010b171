apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tithe-shared
spec:
  accessModes: [ReadWriteMany] # add a storageClassName if the default class cannot do this
  resources:
    requests: {storage: 100Gi}
