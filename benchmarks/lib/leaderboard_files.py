"""Pairs the solutions in a copy of KernelBenchLeaderboard's docs/assets folder with their problems."""

import json
import random
import re
from pathlib import Path


def sample_pairs(assets: Path, count: int | None, seed: int) -> list[tuple[Path, Path]]:
    pairs = []
    for title, entries in json.loads((assets / "data.json").read_text()).items():
        level, number = re.findall(r"\d+", title)[:2]
        problem = assets / "problems" / f"l{level}_p{number}.py"
        pairs += [
            (problem, assets / "solutions" / f"{entry['file']}.py") for entry in entries if entry.get("file")
        ]
    present = sorted({pair for pair in pairs if all(path.is_file() for path in pair)})
    random.Random(seed).shuffle(present)
    return present[:count]
