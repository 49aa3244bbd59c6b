apiVersion: rabbitmq.openstack.org/v1beta1
kind: TransportURL
metadata:
  name: nova
  annotations:
    dev.kubewright.io/note: the management API is a stand-in
spec:
  rabbitmqClusterName: messaging
  username: nova
  vhost: nova
