# Runs the jobs that are submitted to a bucket prefix, on the cluster in dask-cluster.yaml. It opens no
# port, so it has no Service. Without --cluster, jobs run on this pod's threads.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: infoshape-server
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: infoshape-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: infoshape-server}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: infoshape-dask
          args:
            - serve
            - s3://example-bucket/job-root
            - --allow=s3://example-bucket/landmarks
            - --cluster=tls://infoshape-scheduler:8786
            - --jobs=2
            - --health-file=/tmp/alive
          livenessProbe:
            exec: {command: [infoshape, health, /tmp/alive]}
            initialDelaySeconds: 120
            periodSeconds: 120
            timeoutSeconds: 60
          envFrom:
            - secretRef: {name: infoshape-store}
            - configMapRef: {name: infoshape-dask}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/infoshape-tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tls, secret: {secretName: infoshape-tls, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
