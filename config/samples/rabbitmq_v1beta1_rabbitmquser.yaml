apiVersion: rabbitmq.openstack.org/v1beta1
kind: RabbitMQUser
metadata:
  name: auditor
  annotations:
    dev.kubewright.io/note: the management API is a stand-in
spec:
  rabbitmqClusterName: messaging
  vhostRef: orders
  permissions:
    configure: ""
    write: ""
    read: ^audit\.
