apiVersion: aks.cattle.io/v1
kind: AKSClusterConfig
metadata:
  name: staging
  annotations:
    dev.kubewright.io/expect: status.phase=active
    dev.kubewright.io/note: simulated, against a local stand-in for Azure
spec:
  azureCredentialSecret: simulated-azure
  resourceLocation: westeurope
  resourceGroup: staging
  clusterName: staging
  dnsPrefix: staging
  kubernetesVersion: "1.33"
  nodePools:
  - name: system
    mode: System
    count: 1
    maxPods: 110
    vmSize: Standard_DS2_v2
    osType: Linux
    osDiskType: Managed
    osDiskSizeGB: 128
