apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: attnd
  labels:
    app.kubernetes.io/name: attnd
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: attnd
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
