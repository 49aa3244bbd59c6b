apiVersion: memcached.openstack.org/v1beta1
kind: Memcached
metadata:
  name: sessions
spec:
  replicas: 2
  cacheSize: 256
