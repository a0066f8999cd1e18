"""Explains a paste, or several files together."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from diagnostics.errors import BadInput
from diagnostics.findings import Evidence, Finding, Report, Unread
from diagnostics.masking import mask
from diagnostics.paste import job_output, known, queue, recovery
from diagnostics.paste.reading import SizeLimit, Unreadable, read_blocks
from diagnostics.signatures.judge import judge
from diagnostics.signatures.matches import MOST_SUBJECTS, Matches
from diagnostics.signatures.patterns import compiled
from diagnostics.signatures.scanner import Scanner
from diagnostics.signatures.signatures import Signatures
from diagnostics.slurm.config.cross_check import cross_check
from diagnostics.words import count

_CONFIG_CHARACTERS = 2**20  # of one file; a larger one is a log
_ALL_CONFIG_CHARACTERS = 2**24
_CONFIG_LINE = r"^[ \t]*(?:[\w.-]+: )?(?:NodeName|PartitionName|ClusterName|SlurmctldHost|Name|AutoDetect)="

# What to do about a text with no known cause, by the first pattern that it matches.
_NEXT_STEPS = {
    r"NODELIST(?s:.*)\d (?:\S+ )?(?:down|drain(?:ed|ing)?|drng|fail)[~#%!$@^]?(?:\s|$)": (
        "Some nodes are out, but this text shows no known cause. Paste the output of sinfo -R, or ask why-node."
    ),
    r"\bPD\b|PENDING": "This text shows no known cause. Ask why-pending with the job's id.",
    r"JobState=|ExitCode|slurmstepd|\bsrun\b|sacct|slurm_script": (
        "This text shows no known cause. Ask why-failed with the job's id, or paste the job's output and error files."
    ),
    "": (
        "This text shows no known cause. Paste the lines before and after it, or ask why-node about a node, "
        "or why-pending or why-failed about a job."
    ),
}


@dataclass(slots=True)
class _Read:
    """What is kept of the files, which is little however long they are."""

    matches: list[Matches] = field(default_factory=list)
    over: list[recovery.Over] = field(default_factory=list)
    failures: list[Finding] = field(default_factory=list)
    configs: dict[str, str] = field(default_factory=dict)
    unread: list[Unread] = field(default_factory=list)
    limit: SizeLimit = field(default_factory=SizeLimit)
    files: int = 0
    tables: dict[str, str] = field(default_factory=dict)  # the files that may be output of sinfo or squeue
    start: str = ""  # of the first file that has any text


def explain(files: Iterable[tuple[str, BinaryIO]], site: Signatures | None = None) -> Report:
    """`files` are (name, stream), read in turn. Raises BadInput if they are too large together, or none is text."""
    signatures, read = known.signatures(site), _Read()
    for name, file in files:
        _read_file(name, file, signatures, read)
    if read.unread and not read.start:
        raise BadInput(f"{read.unread[0].source} cannot be read: {read.unread[0].why}. Give the output as plain text.")
    # A lone paste is mostly a fragment of a config, in which what is missing proves nothing.
    whole = read.files > 1 or any("slurm.conf" in name for name in read.configs)
    findings = judge(_placed_by_path(read.matches), signatures, _compare(read.configs) if whole else ())
    findings = job_output.merge(queue.with_sinfo(findings, read.tables), read.failures)
    past = recovery.findings(read.over)
    crowded = dict.fromkeys(each.source for each in read.matches if each.overflowed)
    read.unread += (Unread(name, f"one message names over {MOST_SUBJECTS:,} nodes or jobs") for name in crowded)
    return Report(
        findings=tuple(replace(each, runbook=signatures.runbooks.get(each.cause)) for each in (*findings, *past)),
        unread=tuple(read.unread),
        headline=_headline(len(findings), len(past), read.start),
    )


def _read_file(name: str, file: BinaryIO, signatures: Signatures, read: _Read) -> None:
    read.files += 1
    source, text = mask(name), ""
    scanner, recoveries, output = Scanner(signatures, name), recovery.Recoveries(source), job_output.JobOutput(source)
    try:
        for block in read_blocks(file, read.limit):
            first_number = scanner.lines_read
            lines = scanner.read(block)
            recoveries.read(lines, first_number, scanner.matches)
            output.read(block)
            if len(text) <= _CONFIG_CHARACTERS:
                text += block
    except Unreadable as why:
        read.unread.append(Unread(source, str(why)))
    except OSError as error:
        read.unread.append(Unread(source, (error.strerror or "it cannot be read").lower()))
    current, over = recoveries.split(scanner.matches)
    read.matches += current
    read.over += over
    read.failures += output.findings(scanner.matches)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    read.start = read.start or text.strip()
    if (read.files == 1 or "NODELIST" in text) and sum(map(len, read.tables.values())) < _CONFIG_CHARACTERS:
        read.tables[source] = text
    if name.endswith(".conf") or compiled(_CONFIG_LINE).search(text.encode(errors="ignore")):
        if len(text) > _CONFIG_CHARACTERS or sum(map(len, read.configs.values())) > _ALL_CONFIG_CHARACTERS:
            read.unread.append(Unread(source, "searched, but too much to compare with the other files"))
        else:
            read.configs[name if name not in read.configs else f"{name} ({read.files})"] = text


def _placed_by_path(found: Sequence[Matches]) -> Iterator[Matches]:
    """A fault in `node02/munged.log` is on node02, if any line names such a node."""
    named = {node for each in found for node in each.nodes}
    for each in found:
        words = {*re.split(r"[/.]", each.source), *re.split(r"[/._-]", each.source)}
        hosts = sorted(words & named) if each.signature.host and not each.subjects else []
        yield replace(each, last_lines=dict.fromkeys(hosts, 0)) if hosts else each


def _compare(configs: Mapping[str, str]) -> list[Finding]:
    """The analysers of why-node, with whatever they quote masked."""
    return [
        replace(
            finding,
            evidence=tuple(Evidence(mask(each.source), mask(each.text)) for each in finding.evidence),
            next_steps=tuple(
                replace(step, text=mask(step.text), command=step.command and mask(step.command))
                for step in finding.next_steps
            ),
        )
        for finding in cross_check(configs)
    ]


def _headline(current: int, over: int, text: str) -> str:
    if current > 1:
        return f"{count(current, 'separate cause')}, the deepest first"
    if current or over:
        return f"{count(over, 'fault')}, all over by the end of the log" if not current and over > 1 else ""
    if not text:
        return "There is no text here to read, so there is no known cause. Paste the output itself, or attach a log."
    return next(step for shape, step in _NEXT_STEPS.items() if compiled(shape).search(text.encode(errors="ignore")))
