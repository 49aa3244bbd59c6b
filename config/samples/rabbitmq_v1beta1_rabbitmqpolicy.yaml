apiVersion: rabbitmq.openstack.org/v1beta1
kind: RabbitMQPolicy
metadata:
  name: bounded-queues
  annotations:
    dev.kubewright.io/note: the management API is a stand-in
spec:
  rabbitmqClusterName: messaging
  vhostRef: orders
  pattern: .*
  applyTo: queues
  definition:
    max-length: 50000
