# Runs nightly.yaml in one pod, on its threads. A pod that is evicted is replaced, and resumes.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: infoshape-nightly
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy:
        rules:
          - action: Ignore # evictions do not count against backoffLimit
            onPodConditions:
              - type: DisruptionTarget
          - action: FailJob # wrong input or flags; any other status, such as 75, is tried again
            onExitCodes: {operator: In, values: [1, 2]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: job
              image: infoshape-dask
              args: [run, /etc/infoshape/nightly.yaml]
              envFrom:
                - secretRef: {name: infoshape-store}
              resources:
                requests: {cpu: "4", memory: 8Gi}
                limits: {cpu: "4", memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: job, mountPath: /etc/infoshape, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: job, configMap: {name: infoshape-nightly}}
            - {name: tmp, emptyDir: {}}
