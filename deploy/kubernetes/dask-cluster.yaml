# A cluster for the Dask operator, over TLS and without a dashboard.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: infoshape
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &pod-security
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: infoshape-dask
          command: [dask, scheduler]
          args: [--protocol=tls, --port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:0"]
          ports:
            - {name: tcp-comm, containerPort: 8786}
          envFrom:
            - configMapRef: {name: infoshape-dask}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: &container-security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: tls, mountPath: /etc/infoshape-tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes: &volumes
        - {name: tls, secret: {secretName: infoshape-tls, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: infoshape
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: *pod-security
      containers:
        - name: worker
          image: infoshape-dask
          command: [dask, worker]
          # Threads and memory follow the limits below.
          args: [--name=$(DASK_WORKER_NAME), --no-dashboard, "--dashboard-address=127.0.0.1:0"]
          env:
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://infoshape-scheduler:8786"} # the operator's is tcp://
          envFrom:
            - secretRef: {name: infoshape-store}
            - configMapRef: {name: infoshape-dask}
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {cpu: "4", memory: 4Gi}
          securityContext: *container-security
          volumeMounts: *mounts
      volumes: *volumes
