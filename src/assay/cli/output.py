"""What programs read from a command: its exit status and its JSON."""

import sys

EXIT_REFUSED, EXIT_USAGE, EXIT_NOT_THE_CANDIDATE = 1, 2, 3


def exit_status(status: str) -> int:
    return {"accepted": 0, "unjudgeable": EXIT_NOT_THE_CANDIDATE}.get(status, EXIT_REFUSED)


def print_json(text: str) -> None:
    sys.stdout.buffer.write(text.encode() + b"\n")  # JSON is UTF-8, whatever the locale
