apiVersion: v1
kind: Secret
metadata:
  name: dns-token
stringData:
  token: sample-token
---
apiVersion: web.example.com/v1
kind: Website
metadata:
  name: blog
spec:
  image: nginxinc/nginx-unprivileged:1.27
  replicas: 2
  dns:
    tokenSecret: dns-token
