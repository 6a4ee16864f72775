"""Short, stable names for things. They are part of the stored format."""

import hashlib

import msgspec


def digest(*parts: str) -> bytes:
    return hashlib.blake2b(msgspec.json.encode(parts), digest_size=16).digest()


def uuid_text(sixteen_bytes: bytes) -> str:
    """As `str(uuid.UUID(bytes=...))`, in a third of the time."""
    digits = sixteen_bytes.hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
