"""PostgreSQL in the version of the example's sample, with its user."""

from tests.e2e.images.build import Image

POSTGRES = Image(
    "postgres", conda=("postgresql=17",), files={"/etc/passwd": "postgres:x:999:999::/tmp:/bin/sh\n"}
)
