apiVersion: topology.openstack.org/v1beta1
kind: Topology
metadata:
  name: across-zones
spec:
  topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: ScheduleAnyway
