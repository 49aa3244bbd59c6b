"""`python -m <this package> <program>`, with the program's settings as JSON in WHISK_SETTINGS."""

import importlib
import json
import os
import sys

from .web import Refused

if __name__ == "__main__":
    try:
        importlib.import_module(f".{sys.argv[1]}", __package__).main(json.loads(os.environ["WHISK_SETTINGS"]))
    except (Refused, OSError) as error:
        sys.exit(f"{sys.argv[1]}: {error}")
