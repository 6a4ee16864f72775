"""Short, stable names for things. They are part of the stored format."""

import hashlib

import msgspec


def digest(*parts: str) -> bytes:
    return hashlib.blake2b(msgspec.json.encode(parts), digest_size=16).digest()
