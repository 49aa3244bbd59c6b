"""`kubewright plan`."""
