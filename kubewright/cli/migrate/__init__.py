"""`kubewright migrate`."""
