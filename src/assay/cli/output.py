"""What programs read from a command: its exit status, its JSON and its errors."""

import json
import sys

from assay.text import printable

EXIT_REFUSED, EXIT_USAGE, EXIT_NOT_THE_CANDIDATE = 1, 2, 3
EXIT_READER_GONE = 141  # as a shell reports SIGPIPE


def exit_status(status: str) -> int:
    return {"accepted": 0, "unjudgeable": EXIT_NOT_THE_CANDIDATE}.get(status, EXIT_REFUSED)


def print_json(text: str, more_keys: dict[str, str] | None = None) -> None:
    if more_keys:
        text = json.dumps(json.loads(text) | more_keys, ensure_ascii=False, separators=(",", ":"))
    sys.stdout.buffer.write(text.encode() + b"\n")  # JSON is UTF-8, whatever the locale


def tell(message: str) -> None:
    print(f"assay: {printable(message)}", file=sys.stderr, flush=True)
