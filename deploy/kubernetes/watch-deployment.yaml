apiVersion: apps/v1
kind: Deployment
metadata:
  name: siding-watch
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: siding, app.kubernetes.io/instance: siding-watch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: siding, app.kubernetes.io/instance: siding-watch}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: siding
          image: siding
          args: [watch, /etc/siding/watch.yaml, --listen, "0.0.0.0:9464", -F, /etc/kafka/client.properties]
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
            requests: {cpu: 50m, memory: 128Mi}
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
          configMap: {name: siding-watch}
        - name: kafka-client
          secret: {secretName: kafka-client}
