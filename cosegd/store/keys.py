"""Content keys: 128 bits of SHA-256, in hexadecimal."""

import hashlib
import json


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def digest(*parts: object) -> str:
    """The key of values that JSON can hold."""
    return content_hash(json.dumps(parts, sort_keys=True).encode())
