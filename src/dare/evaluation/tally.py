"""Counting readers' answers into the paper's Table 1."""

import json
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dare.errors import DareError

ROLES = ("non-clinical", "clinical")
_SHARED = ("both", "neither")
_KEY_FIELDS, _SHEET_FIELDS = {"study", "parts"}, {"study", "reader", "role", "answers"}
_MOST_BYTES = 1 << 24
"""Far more than any key or answer file. A folder may hold scans too."""
_USAGE = "The command is: dare study tally key.json ANSWERS..., or for a steering study: dare study tally FOLDER"


def tally(key_path: Path, answer_paths: Sequence[Path]) -> dict[str, Any]:
    """Votes by part, kind of reader and choice, from readers' files or folders of them.

    Every file is counted or listed as left out. One that could skew the result is refused.
    """
    key = _parsed(key_path)
    if not key.keys() >= _KEY_FIELDS:
        raise DareError(f"{key_path} is not a study's key.json.\n{_USAGE}")
    if not answer_paths:
        raise DareError(f"Name the readers' files after the key.\n{_USAGE}")
    sheets, left_out = _sheets(answer_paths)
    if not sheets:
        raise DareError(f"There is no answer file (.json) in {', '.join(map(str, answer_paths))}.")
    readers: dict[str, Path] = {}
    votes = [{role: dict.fromkeys([*part["choices"], *_SHARED], 0) for role in ROLES} for part in key["parts"]]
    for path, sheet in sheets.items():
        if sheet["study"] != key["study"]:
            raise DareError(
                f"{path} answers another study than {key_path}.\n"
                "Use the key that was made with its page. One that --overwrite replaced is in a folder earlier-N."
            )
        if (other := readers.setdefault(_folded(sheet["reader"]), path)) != path:
            both = " and ".join(f"{file} (saved {sheets[file].get('saved', 'undated')})" for file in (other, path))
            raise DareError(f"{both} are both from reader {sheet['reader']!r}.\nGive only the one that counts.")
        for part, choice in _choices(key, sheet, path):
            votes[part][sheet["role"]][choice] += 1
    return {
        "study": key["study"],
        "readers": {role: sum(sheet["role"] == role for sheet in sheets.values()) for role in ROLES},
        "counted": [
            {"reader": sheet["reader"], "role": sheet["role"], "file": str(path)} for path, sheet in sheets.items()
        ],
        "left_out": [{"file": str(path), "reason": reason} for path, reason in left_out.items()],
        "methods": votes[0],
        "radii": {"clinical": votes[1]["clinical"]} if key["parts"][1]["cases"] else {},
        "comments": [
            {name: sheet[name] for name in ("reader", "role", "comment")}
            for sheet in sheets.values()
            if sheet.get("comment")
        ],
    }


def _sheets(paths: Sequence[Path]) -> tuple[dict[Path, dict[str, Any]], dict[Path, str]]:
    """The answers in each file that holds some, whatever its name, and why each other file is left out."""
    sheets, left_out = {}, {}
    for path in paths:
        for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            content = _parsed(file)
            named_as_answers = file.suffix.lower() == ".json" and not file.name.startswith(".")
            if content.keys() >= _SHEET_FIELDS:
                sheets[file] = content
            elif content.keys() >= _KEY_FIELDS:
                left_out[file] = "a study's key"
            elif named_as_answers or file == path:
                raise DareError(f"{file} is not a reader's answer file, or is damaged.\n{_USAGE}")
            else:
                left_out[file] = "not an answer file"
    return sheets, left_out


def _parsed(path: Path) -> dict[str, Any]:
    """Empty unless the file is a JSON object."""
    try:
        content = json.loads(path.read_bytes()) if not path.is_dir() and path.stat().st_size <= _MOST_BYTES else None
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _folded(reader: object) -> str:
    """A reader's code, however it was typed."""
    return " ".join(unicodedata.normalize("NFKC", str(reader)).casefold().split())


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
    files = [f"Counted {file['reader']!r} ({file['role']}) from {file['file']}" for file in counts["counted"]]
    files += [f"Left out {file['file']}: {file['reason']}" for file in counts["left_out"]]
    comments = [f"{note['reader']!r} wrote: {note['comment']!r}" for note in counts["comments"]]
    return "\n\n".join([*tables, "\n".join(files), *comments])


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
