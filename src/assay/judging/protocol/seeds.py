"""One secret a verdict, from which every seed derives. Knowing one seed tells nothing of another."""

import hashlib
import hmac
import secrets


def new_seed_text() -> str:
    return secrets.token_hex(16)


def secret_from(seed_text: str) -> str:
    return hashlib.sha256(seed_text.encode(errors="replace")).hexdigest()[:32]


def derive(secret: str, *purpose: str | int) -> int:
    digest = hmac.digest(bytes.fromhex(secret), repr(purpose).encode(), "sha256")
    return int.from_bytes(digest[:8], "big") >> 1
