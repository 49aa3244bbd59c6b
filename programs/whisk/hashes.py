"""bcrypt hashes of passwords."""

import contextlib

import bcrypt


def hash_for(password: str, present: str) -> str:
    """`present` if it verifies, so that nothing changes; otherwise a new hash."""
    secret = password.encode()[:72]  # all that bcrypt reads
    with contextlib.suppress(ValueError):
        if bcrypt.checkpw(secret, present.encode()):
            return present
    return bcrypt.hashpw(secret, bcrypt.gensalt(10)).decode()
