"""Faults of slurmctld and slurmdbd, and of the login host that looks like one of them."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace

from diagnostics.findings import Confidence, Evidence, Finding, Resume, Severity
from diagnostics.slurm.node.checks.configuration import check_copy, files_probe
from diagnostics.slurm.node.checks.disks import FREE_SPACE
from diagnostics.slurm.node.checks.munge import check_key_and_clock, decode_probes, disagreement_probes
from diagnostics.slurm.node.checks.munged import check_munged, why_down_probes
from diagnostics.slurm.node.checks.network import check_way_out
from diagnostics.slurm.node.gather import look_closer
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.readings.config_files import CONFIG_FILES
from diagnostics.slurm.node.readings.connections import ROUTE
from diagnostics.slurm.node.readings.credentials import ENCODE
from diagnostics.slurm.node.readings.identity import IDENTITY
from diagnostics.slurm.node.readings.logs import LOG, deepest, quote
from diagnostics.slurm.node.readings.processes import PROCESSES
from diagnostics.slurm.node.readings.units import UNITS
from diagnostics.slurm.node.slurmctld import check_controller, why_silent
from diagnostics.slurm.node.verdict import deepest_first
from diagnostics.slurm.node.visits import visit
from diagnostics.transport.commands import Output, Transport

_NO_SLURMDBD = re.compile(r"persistent connection|talking to the database|Connection refused|^no answer in|DB conn")
_PEERS = 3


async def why_no_answer(
    transport: Transport, control: Control, login: Host, answer: Output, asked: Sequence[str]
) -> tuple[list[Finding], list[Host]]:
    """The login host is not served. Whether other hosts are tells whose fault that is."""
    defined = list(control.conf.nodes) if control.conf else []
    affected = [name for name in asked if control.conf and name in control.conf.nodes]
    others = [name for name in defined[:: max(1, len(defined) // _PEERS)] if name not in (login.name, control.name)]
    calls = [ROUTE(), IDENTITY(), ENCODE(), CONFIG_FILES(known="0")]
    controller, *peers = await asyncio.gather(
        _examine_controller(transport, control),
        *(visit(transport, Host(name), name, calls) for name in others[:_PEERS]),
    )
    served = next((peer for peer in peers if peer.is_heard), None)
    evidence: tuple[Evidence, ...] = (Evidence(f"{answer.source} on {login.name}", answer.why),)
    if login.name != control.name and (served or controller.is_heard):
        if served and not controller.outputs:
            control = replace(control, name=served.name, host=served, via=served.name)
        nobody_served = not served and sum(bool(peer.route) for peer in peers) > 1
        control = replace(control, is_odd_one_out=nobody_served)
        host = await _examine_login(transport, login.name, control)
        evidence += (Evidence(f"{answer.source} on {(served or controller).name}", "answered"),)
        observations = list(check_munged(host)) if control.uses_munge else []
        observations += [*check_key_and_clock(host, control), *check_way_out(host, control)]
        observations += check_copy(host, control, silent=True)
        fallback = Observation("controller.unreachable", "only-here", confidence=Confidence.LIKELY)
    else:
        host = controller
        evidence += tuple(
            Evidence(f"{answer.source} on {peer.name}", "answered" if peer.is_heard else "no answer")
            for peer in peers
            if peer.route
        )
        observations = list(check_controller(controller, control))
        fallback = why_silent(controller, control, alone=not any(peer.route for peer in peers))
    if parse_error := deepest(answer.stderr, answer.source, ("config.invalid",)):
        observations.append(Observation(parse_error.cause, "clients"))
    found = deepest_first(observations)
    if not found or (host is controller and controller.runs("slurmctld") is False):
        found.append(fallback)
    findings = [replace(seen, evidence=seen.evidence + evidence).finding([host.name]) for seen in found]
    subjects = tuple(dict.fromkeys([host.name, *affected]))
    told = [replace(each, subjects=subjects, severity=Severity.CRITICAL, resume=Resume.UNKNOWN) for each in findings]
    return told, [host]


async def check_accounting(transport: Transport, control: Control, events: Output) -> list[Finding]:
    """`events` is what slurmdbd was asked."""
    name = control.setting("AccountingStorageHost")
    if events.ok or not _NO_SLURMDBD.search(events.stderr) or not name:
        return []
    name = control.name if name == "localhost" else name
    via = control.via if name == control.host.name else name
    host = await visit(transport, Host(name), via, [UNITS(), PROCESSES(), LOG(unit="slurmdbd")])
    evidence: tuple[Evidence, ...] = (quote(events.source, events.stderr.splitlines()[:2]),)
    if host.runs("slurmdbd") is False:
        evidence += host.last_run("slurmdbd").matching("error|fatal").evidence()
        seen = Observation("accounting.unreachable", "stopped", {"accounting": name}, evidence)
    elif events.status is None:
        return []  # a slow query is no outage
    else:
        wording = "mute" if host.runs("slurmdbd") else "unseen"
        seen = Observation(
            "accounting.unreachable", wording, {"accounting": name}, evidence, confidence=Confidence.LIKELY
        )
    return [seen.finding([name])]


async def _examine_login(transport: Transport, name: str, control: Control) -> Host:
    calls = [IDENTITY(), UNITS(), files_probe(control), *decode_probes(control.host, control), ROUTE()]
    host = await visit(transport, Host(name), None, calls)
    closer = [*disagreement_probes(host, control), *(why_down_probes(host) if control.uses_munge else ())]
    return await look_closer(transport, host, None, control, closer)


async def _examine_controller(transport: Transport, control: Control) -> Host:
    if control.host.name != control.name:
        return Host(control.name, barrier=control.barrier)
    calls = [UNITS(), PROCESSES(), FREE_SPACE(keys="StateSaveLocation"), LOG(unit="slurmctld")]
    calls += [ROUTE()] if control.via else []
    calls += why_down_probes(control.host)
    return await visit(transport, control.host, control.via, calls)
