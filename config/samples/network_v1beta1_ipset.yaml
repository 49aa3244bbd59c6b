# Refused until the NetConfig exists.
apiVersion: network.openstack.org/v1beta1
kind: IPSet
metadata:
  name: compute-0
spec:
  networks:
  - name: ctlplane
    subnetName: rack1
    defaultRoute: true
  - name: storage
    subnetName: rack1
