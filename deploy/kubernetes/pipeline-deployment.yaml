apiVersion: apps/v1
kind: Deployment
metadata:
  name: repayments
spec:
  # They share the partitions, so more than there are partitions stand idle.
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: siding, app.kubernetes.io/instance: repayments}
  template:
    metadata:
      labels: {app.kubernetes.io/name: siding, app.kubernetes.io/instance: repayments}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # Longer than shutdown_timeout, with room for the last commit. A kill before that commit repeats records.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: siding
          image: siding
          args: [run, /etc/siding/pipeline.yaml, -F, /etc/kafka/client.properties]
          env:
            - {name: SIDING_LOG_FORMAT, value: json}
          ports:
            - {name: operations, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: operations}
            periodSeconds: 2
            failureThreshold: 60
          # It fails when the process hangs, and not when Kafka or a sink is down, which a restart cannot mend.
          livenessProbe:
            httpGet: {path: /healthz, port: operations}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: operations}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/siding, readOnly: true}
            - {name: kafka-client, mountPath: /etc/kafka, readOnly: true}
      volumes:
        - name: config
          configMap: {name: repayments}
        - name: kafka-client
          secret: {secretName: kafka-client}
