"""A cluster on loopback, with samples and stand-ins: what `kubewright dev` and the tests share."""
