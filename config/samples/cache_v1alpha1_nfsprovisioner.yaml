apiVersion: cache.jhouse.com/v1alpha1
kind: NFSProvisioner
metadata:
  name: shared-files
spec:
  storageSize: 5Gi
  scForNFS: nfs
