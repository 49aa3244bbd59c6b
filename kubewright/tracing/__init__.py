"""OpenTelemetry traces. The other layers call `hooks`, and the manager's process calls `startup`."""
