"""What programs read from a command: its exit status and its JSON."""

import json
import sys

EXIT_REFUSED, EXIT_USAGE, EXIT_NOT_THE_CANDIDATE = 1, 2, 3


def exit_status(status: str) -> int:
    return {"accepted": 0, "unjudgeable": EXIT_NOT_THE_CANDIDATE}.get(status, EXIT_REFUSED)


def print_json(text: str, more_keys: dict[str, str] | None = None) -> None:
    if more_keys:
        text = json.dumps(json.loads(text) | more_keys, ensure_ascii=False, separators=(",", ":"))
    sys.stdout.buffer.write(text.encode() + b"\n")  # JSON is UTF-8, whatever the locale
