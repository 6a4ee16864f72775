"""Short, stable names for things. They are part of the stored format."""

import hashlib
import os

import msgspec


def digest(*parts: str) -> bytes:
    return hashlib.blake2b(msgspec.json.encode(parts), digest_size=16).digest()


def uuid_text(sixteen_bytes: bytes | bytearray) -> str:
    """As `str(uuid.UUID(bytes=...))`, which is slow enough to show in an import."""
    digits = sixteen_bytes.hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def random_uuid() -> str:
    """As `str(uuid.uuid4())`."""
    raw = bytearray(os.urandom(16))
    raw[6] = raw[6] & 0x0F | 0x40  # the version
    raw[8] = raw[8] & 0x3F | 0x80  # the variant
    return uuid_text(raw)
