"""Calls the routes of Tensara's engine as its site does."""

import json

from support.tensara_files import CURRENT


def body(code, language="python", problem=CURRENT):
    return {
        "solution_code": code,
        "problem": "leaky-thing",
        "problem_def": problem,
        "language": language,
        "a": 1,
    }


def events(api, route, *arguments):
    answer = api.post(route, json=body(*arguments))
    assert answer.headers["content-type"].startswith("text/event-stream"), answer.text
    *frames, rest = answer.text.split("\n\n")
    assert answer.text.isascii()  # the site decodes each chunk by itself
    frames = [frame for frame in frames if not frame.startswith(":")]  # and skips heartbeats
    assert not rest and all(frame.startswith("data: ") and "\n" not in frame for frame in frames)
    return [json.loads(frame.removeprefix("data: ")) for frame in frames]


def statuses(stream):
    return " ".join(event["status"] for event in stream)
