"""What runs in the kinds' pods, and not in the manager: other runtimes, with other dependencies."""
