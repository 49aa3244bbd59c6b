apiVersion: batch.example.com/v1alpha1
kind: CronJob
metadata:
  name: tidy
spec:
  schedule: "30 2 * * sun"
  overlap: false
  job:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers:
          - name: tidy
            image: busybox:1.37
            command: [df]
