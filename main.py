"""The manager's entry point."""

from pathlib import Path

import kubewright

if __name__ == "__main__":
    raise SystemExit(kubewright.run(Path(__file__).parent))
