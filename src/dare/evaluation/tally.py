"""Counting readers' answers into the paper's Table 1."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dare.errors import DareError

ROLES = ("non-clinical", "clinical")
_SHARED = ("both", "neither")


def tally(key_path: Path, answer_paths: Sequence[Path]) -> dict[str, Any]:
    """Votes by part, kind of reader and choice. A file that does not belong, or a reader met twice, is refused."""
    key = _read(key_path, ("study", "parts"), "a study's key.json")
    readers: dict[str, Path] = {}
    roles: Counter[str] = Counter()
    votes = [{role: dict.fromkeys([*part["choices"], *_SHARED], 0) for role in ROLES} for part in key["parts"]]
    comments = []
    for path in answer_paths:
        sheet = _read(path, ("study", "reader", "role", "answers"), "a reader's answer file")
        if sheet["study"] != key["study"]:
            raise DareError(f"{path} answers another study than {key_path}.\nUse the key that was made with its page.")
        if (reader := str(sheet["reader"]).strip().casefold()) in readers:
            raise DareError(f"{path} and {readers[reader]} are both from reader {sheet['reader']!r}.\nGive only one.")
        readers[reader] = path
        for part, choice in _choices(key, sheet, path):
            votes[part][sheet["role"]][choice] += 1
        roles[sheet["role"]] += 1
        if sheet.get("comment"):
            comments.append({"reader": sheet["reader"], "role": sheet["role"], "comment": sheet["comment"]})
    return {
        "study": key["study"],
        "readers": {role: roles[role] for role in ROLES},
        "methods": votes[0],
        "radii": {"clinical": votes[1]["clinical"]} if key["parts"][1]["cases"] else {},
        "comments": comments,
    }


def _read(path: Path, needed: tuple[str, ...], what: str) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        content = None
    if not (isinstance(content, dict) and content.keys() >= set(needed)):
        raise DareError(f"{path} is not {what}.\nThe command is: dare study tally key.json ANSWERS...")
    return content


def _choices(key: dict[str, Any], sheet: dict[str, Any], path: Path) -> list[tuple[int, str]]:
    """(part, what was chosen) for each case. Only clinicians have part two."""
    parts = key["parts"] if sheet["role"] == "clinical" else key["parts"][:1]
    cases = [(index, case) for index, part in enumerate(parts) for case in part["cases"]]
    answers = sheet["answers"]
    whole = isinstance(answers, list) and len(answers) == len(cases)
    if sheet["role"] not in ROLES or not whole or any(answer not in ("A", "B", *_SHARED) for answer in answers):
        raise DareError(f"{path} does not hold a role and one answer to each case.\nAsk the reader to save it again.")
    return [
        (part, answer if answer in _SHARED else case[answer])
        for (part, case), answer in zip(cases, answers, strict=True)
    ]


def as_text(counts: dict[str, Any]) -> str:
    tables = [_table("Method", counts["methods"], counts["readers"])]
    if counts["radii"] and counts["readers"]["clinical"]:
        tables.append(_table("Radius", counts["radii"], counts["readers"]))
    return "\n\n".join(tables + [f"{note['reader']!r} wrote: {note['comment']!r}" for note in counts["comments"]])


def _table(title: str, votes: dict[str, dict[str, int]], readers: dict[str, int]) -> str:
    lines = [
        f"{'':<28}" + "".join(f"{f'{role.capitalize()} ({readers[role]})':>20}" for role in votes),
        f"{title:<28}" + f"{'N':>13}{'%':>7}" * len(votes),
    ]
    for choice in votes["clinical"]:
        shares = [f"{role[choice] / total:.0%}" if (total := sum(role.values())) else "-" for role in votes.values()]
        cells = [f"{role[choice]:>13}{share:>7}" for role, share in zip(votes.values(), shares, strict=True)]
        lines.append(f"{choice:<28}" + "".join(cells))
    return "\n".join(lines)
