apiVersion: web.example.com/v1alpha1
kind: Website
metadata:
  name: archive
spec:
  image: nginxinc/nginx-unprivileged:1.27
  host: archive.example.com
  tokenSecret: dns-token
  ttlSeconds: 90
