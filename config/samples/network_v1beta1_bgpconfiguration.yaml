apiVersion: network.openstack.org/v1beta1
kind: BGPConfiguration
metadata:
  name: announcements
  annotations:
    dev.kubewright.io/expect: Ready=False
    dev.kubewright.io/note: needs frr-k8s and Multus
spec:
  frrConfigurationNamespace: frr-k8s-system
