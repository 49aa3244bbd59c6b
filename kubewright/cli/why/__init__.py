"""`kubewright why`: `report` gathers what the managers and the cluster tell, and `screen` shows it."""
