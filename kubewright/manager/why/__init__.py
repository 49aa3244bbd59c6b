"""The manager's side of `kubewright why`. The command asks in two steps.

1. Without credentials, it asks whether an object is this manager's. `reception` takes that question, on a
   Unix socket, or on the health port from loopback, which is where a port-forward comes from.
2. A manager that says yes names a TLS port on loopback, and its certificate. There the command shows its
   credentials (`server`), the API server judges them (`callers`), and the manager explains (`answers`).

Until the first question, only `reception` is imported, and there is no request, task or further port.
"""
