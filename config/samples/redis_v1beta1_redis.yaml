apiVersion: redis.openstack.org/v1beta1
kind: Redis
metadata:
  name: locks
  annotations:
    dev.kubewright.io/note: its Sentinels are stand-ins
spec:
  replicas: 3
