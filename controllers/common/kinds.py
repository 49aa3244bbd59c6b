"""Built-in kinds, as dicts. The `kubernetes` models would add a fifth to the manager's memory."""

from kubewright import Kind

RBAC = "rbac.authorization.k8s.io"

ATTACHMENT = Kind("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", "network-attachment-definitions")
CLAIM = Kind("v1", "PersistentVolumeClaim")
CLUSTER_ROLE = Kind(f"{RBAC}/v1", "ClusterRole")
CLUSTER_ROLE_BINDING = Kind(f"{RBAC}/v1", "ClusterRoleBinding")
CONFIG_MAP = Kind("v1", "ConfigMap")
CRON_JOB = Kind("batch/v1", "CronJob")
DEPLOYMENT = Kind("apps/v1", "Deployment")
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget")
JOB = Kind("batch/v1", "Job")
NAMESPACE = Kind("v1", "Namespace")
NODE = Kind("v1", "Node")
POD = Kind("v1", "Pod")
ROLE = Kind(f"{RBAC}/v1", "Role")
ROLE_BINDING = Kind(f"{RBAC}/v1", "RoleBinding")
SCC = Kind("security.openshift.io/v1", "SecurityContextConstraints", namespaced=False)
SECRET = Kind("v1", "Secret")
SERVICE = Kind("v1", "Service")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount")
STATEFUL_SET = Kind("apps/v1", "StatefulSet")
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass")
VOLUME = Kind("v1", "PersistentVolume")
