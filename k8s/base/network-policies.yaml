apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-by-default
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: controller
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tithe-controller}
  ingress:
    - ports: [{port: 8484}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ray
spec:
  podSelector:
    matchLabels: {ray.io/cluster: tithe-ray}
  ingress:
    - from:
        - podSelector:
            matchLabels: {ray.io/cluster: tithe-ray}
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tithe-controller}
      ports: [{port: 8265}]
