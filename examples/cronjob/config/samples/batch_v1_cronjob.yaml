apiVersion: batch.example.com/v1
kind: CronJob
metadata:
  name: report
spec:
  schedule: "0 * * * *"
  jobTemplate:
    metadata:
      labels:
        team: sales
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          containers:
          - name: report
            image: busybox:1.37
            command: [uptime]
            resources:
              limits:
                cpu: 1
                memory: 32Mi
