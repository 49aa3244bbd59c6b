apiVersion: instanceha.openstack.org/v1beta1
kind: InstanceHa
metadata:
  name: guard
  annotations:
    dev.kubewright.io/note: the agent does not run, and there is no OpenStack
spec:
  disabled: "True"
  openStackConfigMap: guard-cloud
  openStackConfigSecret: guard-credentials
  fencingSecret: guard-credentials
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: guard-cloud
data:
  clouds.yaml: |
    clouds:
      default:
        region_name: regionOne
        auth:
          auth_url: https://keystone.openstack.example
          username: admin
          project_name: admin
          user_domain_name: Default
          project_domain_name: Default
---
apiVersion: v1
kind: Secret
metadata:
  name: guard-credentials
stringData:
  secure.yaml: |
    clouds:
      default:
        auth:
          password: change-me
  fencing.yaml: |
    FencingConfig:
      compute-0:
        agent: redfish
        ipaddr: 192.0.2.10
        login: admin
        passwd: change-me
