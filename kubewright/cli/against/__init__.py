"""`kubewright sync --check --against`."""
