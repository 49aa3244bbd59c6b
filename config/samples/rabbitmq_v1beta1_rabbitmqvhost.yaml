apiVersion: rabbitmq.openstack.org/v1beta1
kind: RabbitMQVhost
metadata:
  name: orders
  annotations:
    dev.kubewright.io/note: the management API is a stand-in
spec:
  rabbitmqClusterName: messaging
  name: orders
