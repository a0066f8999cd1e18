"""Explains a paste, or several files together."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from diagnostics.errors import BadInput
from diagnostics.findings import Evidence, Finding, Report, Unread
from diagnostics.masking import mask
from diagnostics.paste.reading import MAX_BYTES, Allowance, Unreadable, read_blocks
from diagnostics.signatures.patterns import compiled
from diagnostics.signatures.signatures import Signatures, built_in
from diagnostics.signatures.tally import Sighting, Tally
from diagnostics.signatures.verdict import judge
from diagnostics.slurm.config.cross_check import cross_check
from diagnostics.words import count

__all__ = ["MAX_BYTES", "explain"]

_CONFIG_CHARACTERS = 2**20  # of one file; a larger one is a log
_ALL_CONFIG_CHARACTERS = 2**24
_CONFIG_LINE = r"^[ \t]*(?:[\w.-]+: )?(?:NodeName|PartitionName|ClusterName|SlurmctldHost|Name|AutoDetect)="
_OUT_WITHOUT_REASON = r"\d (?:\S+ )?(?:down|drain(?:ed|ing)?|drng|fail)[~#%!$@^]?(?:\s|$)"


@dataclass(slots=True)
class _Read:
    """What is kept of the files, which is little however long they are."""

    sightings: list[Sighting] = field(default_factory=list)
    configs: dict[str, str] = field(default_factory=dict)
    unread: list[Unread] = field(default_factory=list)
    allowance: Allowance = field(default_factory=Allowance)
    files: int = 0
    has_text: bool = False
    has_nodes_out: bool = False


def explain(files: Iterable[tuple[str, BinaryIO]], site: Signatures | None = None) -> Report:
    """`files` are (name, stream), read in turn. Raises BadInput past `MAX_BYTES` in all, or if none is text."""
    known, read = site or built_in(), _Read()
    for name, file in files:
        _read_file(name, file, known, read)
    if read.unread and not read.has_text:
        raise BadInput(f"{read.unread[0].source} cannot be read: {read.unread[0].why}. Give the output as plain text.")
    _place_by_path(read.sightings)
    # A lone paste is mostly a fragment of a config, in which what is missing proves nothing.
    whole = read.files > 1 or any("slurm.conf" in name for name in read.configs)
    findings = judge(read.sightings, known, _compare(read.configs) if whole else ())
    return Report(findings=tuple(findings), unread=tuple(read.unread), headline=_headline(findings, read))


def _read_file(name: str, file: BinaryIO, known: Signatures, read: _Read) -> None:
    read.files += 1
    tally, text = Tally(known, name), ""
    try:
        for block in read_blocks(file, read.allowance):
            tally.read(block)
            if len(text) <= _CONFIG_CHARACTERS:
                text += block
    except Unreadable as why:
        read.unread.append(Unread(mask(name), str(why)))
    except OSError as error:
        read.unread.append(Unread(mask(name), (error.strerror or "it cannot be read").lower()))
    read.sightings += tally.sightings
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    start = text.encode(errors="ignore")
    read.has_text |= bool(text.strip())
    read.has_nodes_out |= bool(compiled("NODELIST").search(start) and compiled(_OUT_WITHOUT_REASON).search(start))
    if name.endswith(".conf") or compiled(_CONFIG_LINE).search(start):
        if len(text) > _CONFIG_CHARACTERS or sum(map(len, read.configs.values())) > _ALL_CONFIG_CHARACTERS:
            read.unread.append(Unread(mask(name), "searched, but too much to compare with the other files"))
        else:
            read.configs[name if name not in read.configs else f"{name} ({read.files})"] = text


def _place_by_path(sightings: Sequence[Sighting]) -> None:
    """A fault in `node02/munged.log` is on node02, if any line names such a node."""
    named = {node for seen in sightings for node in seen.nodes}
    for seen in sightings:
        if seen.signature.host and not seen.subjects:
            words = {*re.split(r"[/.]", seen.source), *re.split(r"[/._-]", seen.source)}
            seen.subjects = seen.nodes = dict.fromkeys(sorted(words & named))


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


def _headline(findings: Sequence[Finding], read: _Read) -> str:
    if findings:
        return f"{count(len(findings), 'separate cause')}, the deepest first" if len(findings) > 1 else ""
    if not read.has_text:
        return "There is no text here to read, so there is no known cause. Paste the output itself, or attach a log."
    if read.has_nodes_out:
        return "Some nodes are out, but this text shows no known cause. Paste the output of sinfo -R, or ask why-node."
    return "This text shows no known cause."
