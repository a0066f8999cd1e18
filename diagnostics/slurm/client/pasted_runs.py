"""Finds the records of jobs in pasted text: a sacct table in any layout, `scontrol show job`, or seff."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import takewhile

from diagnostics.slurm.client import units
from diagnostics.slurm.client.runs import FAILURES, Run, runs_of, seconds_in

MOST_ROWS = 5000
_STATES = (*FAILURES, "COMPLETED", "CANCELLED", "RUNNING", "PENDING", "REQUEUED")
_FIELDS = (
    *("JobID", "State", "ExitCode", "DerivedExitCode", "NodeList", "Timelimit", "Elapsed", "TotalCPU", "MaxRSS"),
    *("ReqMem", "AllocTRES", "AllocCPUS", "NCPUS", "NNodes", "Partition", "Reason"),
)
_HEADER = re.compile(r"^(?=.{0,1000}?\bJobID)(?=.{0,1000}?\bState\b)(?:[A-Z][\w+]*+|[ |]++){1,400}+$", re.MULTILINE)
_JOB_ID = re.compile(r"\d{1,10}(?:_\d{1,10}|_\[[\d,%+-]*]?|\+\d{1,4})?(?:\.[\w+]*|\+)?")
_SHOWN = re.compile(r"^[ \t]*JobId=(\d{1,10}) (?=(?:ArrayJobId|HetJobId|JobName)=)", re.MULTILINE)
_SEFF = re.compile(
    r"^Job ID: (\d{1,10})\n(?:.*\n){0,4}State: (\w+)(?: \(exit code (\d+)\))?((?:\n.*){0,9})", re.MULTILINE
)
_UNSURE = {
    "State": rf"\b(?:{'|'.join(_STATES)}|OUT_OF_ME\w*)\+?(?: by \d+)?",
    "ExitCode": r"(?<![\d:])\d{1,3}:\d{1,3}(?![\d:.])",
}


def parse_pasted_runs(text: str) -> list[Run]:
    """Their times are in an unknown zone, so the runs have a length but no start or end."""
    table = [_tidy(row) for row in (*_table_rows(text), *_shown_rows(text), *_seff_rows(text))]
    table = [row for row in table if _JOB_ID.fullmatch(row["JobID"]) and row["State"].split(" ")[0] in _STATES]
    lengths = {row["JobID"]: timedelta(seconds=seconds_in(row.get("Elapsed", ""))) for row in table}
    return [replace(run, elapsed=lengths[run.id]) for run in runs_of(table[:MOST_ROWS])]


def _table_rows(text: str) -> Iterator[dict[str, str]]:
    known = {name.lower(): name for name in _FIELDS} | {"jobidraw": "JobID", "derivedexi": "DerivedExitCode"}
    parts = _HEADER.split(text)[1:]
    for header, body in zip(_HEADER.findall(text), parts, strict=True):
        names = [known.get(word.rstrip("+").lower(), "") for word in re.findall(r"[^\s|]+", header)]
        lines = list(takewhile(lambda line: "$ " not in line[:80], filter(str.strip, body.split("\n", MOST_ROWS))))
        rule = lines[0] if lines and re.fullmatch(r"[- ]+", lines[0]) else ""
        for line in lines[:MOST_ROWS]:
            row = _row(line[:2000], names, rule)
            if "JobID" in row and "State" in row:
                yield row


def _row(line: str, names: list[str], rule: str) -> dict[str, str]:
    """Chat and mail squeeze the spaces out of a table, and then a step's empty cells cannot be told by position."""
    spans = [column.span() for column in re.finditer("-+", rule)]
    if "|" in line:
        cells = line.split("|")
    elif len(spans) == len(names) and all(line[end : end + 1] in ("", " ") for _, end in spans):
        cells = [line[start:end] for start, end in spans]
    elif len(cells := re.findall(r"CANCELLED by \d+|None assigned|\S+", line)) != len(names):
        found = {
            name: match[0] for name, shape in _UNSURE.items() if name in names and (match := re.search(shape, line))
        }
        return {"JobID": cells[0], **found}
    return {name: cell.strip() for name, cell in zip(names, cells, strict=False)}


def _shown_rows(text: str) -> Iterator[dict[str, str]]:
    parts = _SHOWN.split(text)[1:]
    for job, record in zip(parts[::2], parts[1::2], strict=True):
        fields = dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", record[:5000])))
        names = {"JobState": "State", "RunTime": "Elapsed", "TimeLimit": "Timelimit", "TRES": "AllocTRES"}
        yield {"JobID": job, "State": ""} | {names.get(name, name): value for name, value in fields.items()}


def _seff_rows(text: str) -> Iterator[dict[str, str]]:
    for job, state, status, rest in _SEFF.findall(text):
        fields = dict(re.findall(r"^([\w -]+): (.*)", rest, re.MULTILINE))
        used = re.match(r"([\d.]+) ([KMGT])B", fields.get("Memory Utilized", ""))
        held = re.search(r" of ([\d.]+) ([KMGT])B", fields.get("Memory Efficiency", ""))
        shared = {"State": state, "ExitCode": f"{status or 0}:0", "Elapsed": fields.get("Job Wall-clock time", "")}
        yield {"JobID": job, "ReqMem": held[1] + held[2] if held else "", "NNodes": fields.get("Nodes", ""), **shared}
        usage = {"TotalCPU": fields.get("CPU Utilized", ""), "MaxRSS": used[1] + used[2] if used else ""}
        yield {"JobID": f"{job}.batch", **usage, **shared}


def _tidy(row: dict[str, str]) -> dict[str, str]:
    """sacct ends a cell that it has cut with a plus sign."""
    kept = {name: cell for name, cell in row.items() if name in _FIELDS and not cell.endswith("+")}
    state = row["State"].rstrip("+")
    kept["State"] = next((whole for whole in _STATES if len(state) > 3 and whole.startswith(state)), state)
    job, dot, step = row["JobID"].partition(".")
    whole = (name for name in ("batch", "extern") if name.startswith(step.rstrip("+") or "?"))
    kept["JobID"] = job + dot + next(whole, step or "+") if dot else job
    cpus, nodes = units.number(row.get("AllocCPUS") or row.get("NCPUS", "")), units.number(row.get("NNodes", ""))
    # Before 21.08, ReqMem ends in c or n, for each CPU or each node.
    if "AllocTRES" not in kept and (memory := re.fullmatch(r"([\d.]+[KMGT])([cn]?)", row.get("ReqMem", ""))):
        times = {"c": cpus, "n": nodes or 1, "": 1}[memory[2]]
        kept["AllocTRES"] = f"cpu={cpus},node={nodes},mem={units.number(memory[1], unit='M') * times}M"
    return kept
