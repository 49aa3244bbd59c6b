apiVersion: network.openstack.org/v1beta1
kind: Reservation
metadata:
  name: bastion
spec:
  ipSetRef: {}
  reservation:
    ctlplane:
      network: ctlplane
      subnet: rack1
      address: 192.0.2.200
