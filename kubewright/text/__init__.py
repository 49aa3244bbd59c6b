"""Text that people write and read: YAML files, and log lines with secrets removed."""
