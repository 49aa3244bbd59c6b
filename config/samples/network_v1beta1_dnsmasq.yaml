apiVersion: network.openstack.org/v1beta1
kind: DNSMasq
metadata:
  name: dns
spec:
  options:
  - key: local
    values: [/example.com/]
  override:
    service:
      spec:
        type: LoadBalancer
