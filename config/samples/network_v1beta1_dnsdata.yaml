apiVersion: network.openstack.org/v1beta1
kind: DNSData
metadata:
  name: compute-hosts
spec:
  hosts:
  - ip: 192.0.2.100
    hostnames: [compute-0.ctlplane.example.com]
