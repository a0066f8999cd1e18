"""Corrections to a configuration file, as the ordered steps that put them into effect."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from diagnostics import hostlist
from diagnostics.findings import Step
from diagnostics.slurm.config.lines import Line, names_in, with_fields
from diagnostics.slurm.config.slurm_conf import NodeLine, SlurmConf
from diagnostics.words import count

_ADDRESS_KEYS = {"nodeaddr": "NodeAddr", "nodehostname": "NodeHostName", "bcastaddr": "BcastAddr"}


@dataclass(frozen=True, slots=True)
class Edit:
    line: Line
    becomes: tuple[str, ...]  # empty: the line goes
    has_twin: bool = False  # another line has the same text, and stays


def sed(edits: Sequence[Edit]) -> str | None:
    """A command that makes the edits. It finds each line by its text, so it is harmless where they are made."""
    paths = {edit.line.path for edit in edits}
    continued = any("\n" in text for edit in edits for text in (edit.line.raw, *edit.becomes))
    if len(paths) != 1 or not min(paths).startswith("/") or continued:
        return None
    words = ["sed", "-i", "--follow-symlinks"]
    for edit in edits:
        old = "^" + re.sub(r"[][\\.*^$#]", r"\\\g<0>", edit.line.raw) + r"\s*$"
        new = r"\n".join(re.sub(r"[\\&#]", r"\\\g<0>", text) for text in edit.becomes)
        where = f"{edit.line.number}{{%s}}" if edit.has_twin else "%s"
        words += ["-e", where % (f"s#{old}#{new}#" if edit.becomes else rf"\#{old}#d")]
    return shlex.join([*words, *paths])


def append(path: str, text: str) -> str | None:
    """A command that adds a line, also to a file that lacks its last newline."""
    return f"printf '\\n%s\\n' {shlex.quote(text)} >> {shlex.quote(path)}" if path.startswith("/") else None


def redefine(conf: SlurmConf, names: Collection[str], changes: Mapping[str, object]) -> list[Edit]:
    """Changes these nodes. Where others share their line, they get one of their own."""
    edits, chosen = [], set(names)
    for node_line in dict.fromkeys(conf.nodes[name] for name in names):
        if rest := set(node_line.names) - chosen:
            own = with_fields(_line_for(node_line, set(node_line.names) - rest), changes)
            edits.append(Edit(node_line.line, (_line_for(node_line, rest), own)))
        else:
            edits.append(Edit(node_line.line, (with_fields(node_line.line.text, changes),)))
    return edits


def roll_out(conf: SlurmConf, edits: Sequence[Edit], *, restart: bool, nodes: Sequence[str] = ()) -> tuple[Step, ...]:
    """Edit, distribute, have the daemons read it, and resume `nodes`."""
    controller, command, first = conf.controller or None, sed(edits), edits[0]
    wanted = f"make it: {' and below it: '.join(first.becomes)}" if first.becomes else "delete it."
    likewise = f" (and likewise {count(len(edits) - 1, 'other line')})" if len(edits) > 1 else ""
    steps = [Step(f"Edit {first.line.place}{likewise}, and {wanted}", command, controller, "root")]
    text = "Make the same change on every other host, and wherever the file is deployed from."
    if conf.configless:
        text = "Make the same change on any host that keeps a copy of its own."
        command = command and f"[ ! -f {shlex.quote(first.line.path)} ] || {command}"
    steps.append(Step(text, command, hostlist.fold(conf.nodes.keys() - {controller}) or None, "root"))
    if not restart and all(len(edit.becomes) == 1 for edit in edits):
        steps.append(Step("Have the daemons read it.", "scontrol reconfigure", controller, "root"))
    else:
        steps.append(Step("Restart the controller, to load it.", "systemctl restart slurmctld", controller, "root"))
        if nodes:
            text = "Restart slurmd, so that the node registers again."
            steps.append(Step(text, "systemctl restart slurmd", hostlist.fold(nodes), "root"))
    return (*steps, resume_step(nodes, controller)) if nodes else tuple(steps)


def resume_step(nodes: Sequence[str], controller: str | None) -> Step:
    command = f"scontrol update NodeName={shlex.quote(hostlist.fold(nodes))} State=RESUME"
    return Step("Once it has registered, return it to service.", command, controller, "root", action="resume")


def _line_for(node_line: NodeLine, names: Collection[str]) -> str:
    """The line for some of its nodes. Lists of addresses pair with the names by position."""
    kept = [position for position, name in enumerate(node_line.names) if name in names]
    changes = {"NodeName": hostlist.fold(names)}
    for key, spelling in _ADDRESS_KEYS.items():
        if len(values := names_in(node_line.line.fields.get(key, ""))) == len(node_line.names):
            changes["NodeName"] = ",".join(node_line.names[position] for position in kept)
            changes[spelling] = ",".join(values[position] for position in kept)
    return with_fields(node_line.line.text, changes)
