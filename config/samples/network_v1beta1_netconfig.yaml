apiVersion: network.openstack.org/v1beta1
kind: NetConfig
metadata:
  name: networks
spec:
  networks:
  - name: ctlplane
    dnsDomain: ctlplane.example.com
    subnets:
    - name: rack1
      cidr: 192.0.2.0/24
      gateway: 192.0.2.1
      allocationRanges:
      - {start: 192.0.2.100, end: 192.0.2.200}
  - name: storage
    dnsDomain: storage.example.com
    mtu: 9000
    subnets:
    - name: rack1
      cidr: 2001:db8:1::/64
      vlan: 21
      allocationRanges:
      - {start: "2001:db8:1::10", end: "2001:db8:1::ffff:ffff"}
