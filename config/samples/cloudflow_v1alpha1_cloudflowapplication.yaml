# `kubectl cloudflow deploy` writes such an object, and a Secret for each streamlet.
apiVersion: cloudflow.lightbend.com/v1alpha1
kind: CloudflowApplication
metadata:
  name: sensors
  annotations:
    dev.kubewright.io/expect: status.app_status=Running
    dev.kubewright.io/note: its Kafka broker is a stand-in
spec:
  app_id: sensors
  app_version: 1.0.0
  deployments:
  - name: sensors.ingress
    secret_name: sensors-ingress
    runtime: akka
    image: registry.example/sensors:1.0.0
    class_name: sensors.Ingress
    endpoint: {container_port: 3000}
    port_mappings:
      out: {id: readings, config: {}}
  - name: sensors.logger
    secret_name: sensors-logger
    runtime: akka
    image: registry.example/sensors:1.0.0
    class_name: sensors.Logger
    port_mappings:
      in: {id: readings, config: {}}
  streamlets:
  - name: ingress
    descriptor: {class_name: sensors.Ingress, runtime: akka}
  - name: logger
    descriptor: {class_name: sensors.Logger, runtime: akka}
