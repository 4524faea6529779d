apiVersion: apps/v1
kind: Deployment
metadata:
  name: attnd
  labels:
    app.kubernetes.io/name: attnd
spec:
  # The autoscaler owns the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: attnd
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: attnd
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      # A Service named attnd would otherwise set variables that begin ATTND_.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The pause before SIGTERM, then ATTND_DRAIN_TIMEOUT, then a margin.
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: attnd
      containers:
        - name: attnd
          # Build the Dockerfile, push it to your registry and name it here.
          image: registry.example.com/attnd:1
          ports:
            - name: http
              containerPort: 8080
          env:
            # Add @COMMIT, so that pods started at different times serve the same weights.
            - name: ATTND_MODEL
              value: google-bert/bert-base-uncased
            - name: ATTND_LOG_FORMAT
              value: json
            - name: ATTND_DRAIN_TIMEOUT
              value: "60"
          envFrom:
            # ATTND_API_KEY and HF_TOKEN, if you use them.
            - secretRef:
                name: attnd
                optional: true
          # attnd takes its threads and its memory budget from the limits.
          resources:
            requests:
              cpu: "2"
              memory: 4Gi
            limits:
              cpu: "2"
              memory: 4Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # The port opens once the models are downloaded and loaded: allow 15 minutes.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 450
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests keep coming until every node has heard that the pod is leaving.
            preStop:
              exec:
                command: [sleep, "5"]
          volumeMounts:
            - name: cache
              mountPath: /cache
      volumes:
        # Each pod downloads its own copy. A ReadWriteMany claim lets them share one.
        - name: cache
          emptyDir:
            sizeLimit: 10Gi
