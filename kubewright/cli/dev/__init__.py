"""`kubewright dev`: a cluster, the manager and the samples, kept in step with the source."""
