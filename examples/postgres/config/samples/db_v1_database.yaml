apiVersion: db.example.com/v1
kind: Database
metadata:
  name: shop
spec:
  storage: 1Gi
  databases: [orders]
  template:
    spec:
      securityContext: {runAsUser: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      containers:
      - name: postgres
        image: postgres:17
        resources:
          requests: {cpu: 100m, memory: 128Mi}
