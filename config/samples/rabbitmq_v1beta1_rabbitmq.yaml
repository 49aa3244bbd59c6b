apiVersion: rabbitmq.openstack.org/v1beta1
kind: RabbitMq
metadata:
  name: messaging
spec:
  replicas: 3
  targetVersion: "4.2"
