apiVersion: v1
kind: Service
metadata:
  name: attnd
  labels:
    app.kubernetes.io/name: attnd
spec:
  selector:
    app.kubernetes.io/name: attnd
  ports:
    - name: http
      port: 8080
      targetPort: http
