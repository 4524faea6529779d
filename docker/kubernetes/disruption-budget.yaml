apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: attnd
  labels:
    app.kubernetes.io/name: attnd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: attnd
