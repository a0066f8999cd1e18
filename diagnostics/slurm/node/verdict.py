"""Runs the analysers on one node, puts what they observe in order, and says whether it has recovered."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from diagnostics.causes import cause
from diagnostics.findings import Confidence, Evidence, Resume
from diagnostics.slurm.node import probes
from diagnostics.slurm.node.configuration import check_copy, hardware_of
from diagnostics.slurm.node.evidence import Connection
from diagnostics.slurm.node.gpu import check_gpus
from diagnostics.slurm.node.host import Case
from diagnostics.slurm.node.munge import check_munge
from diagnostics.slurm.node.network import check_way_in, check_way_out, is_another_host
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.slurm.node.reasons import MEASURABLE, cause_of, check_reasons, reason_evidence
from diagnostics.slurm.node.scripts import check_running_scripts, check_script_files
from diagnostics.slurm.node.slurmd import check_slurmd
from diagnostics.slurm.node.storage import check_hung_login, check_storage
from diagnostics.words import listed

# Deepest first: each can bring about those after it.
DEPTH = (
    *("node.unreachable", "node.user-lookup", "config.invalid", "config.not-found", "config.unknown-node"),
    *("config.mismatch", "controller.state-dir", "munge.bad-permissions", "node.disk-read-only", "node.disk-full"),
    *("node.spool-dir", "munge.not-running", "munge.key-mismatch"),
    *(
        "munge.clock-skew",
        "munge.overloaded",
        "node.version-mismatch",
        "node.broken-install",
        "net.name-resolution",
        "node.cgroup-plugin",
    ),
    *("gpu.fallen-off-bus", "gpu.driver-mismatch", "gpu.driver-not-loaded", "node.gres-device-missing", "gpu.ecc"),
    *("gpu.fabric-manager", "gpu.xid", "node.kill-task-failed", "node.hung-mount", "node.slurmd-down"),
    *("net.port-blocked", "node.slurmd-hung", "rpc.auth-failed", "node.cpu-topology", "node.low-memory"),
    *("node.gres-count", "node.low-tmp-disk", "node.prolog-failed", "node.epilog-failed", "node.health-check"),
)
_TIERS = (Resume.WILL_FAIL, Resume.UNKNOWN, Resume.ASK_OWNER, Role.STOPGAP, Resume.READY, Role.ASIDE)
# Reasons that replace a person's own, rather than leave it or append to it.
_OVERWRITING = MEASURABLE - {"node.not-responding", "node.reboot-timeout"}


def deepest_first(observations: Iterable[Observation]) -> list[Observation]:
    """In order, with those that only follow from a deeper one folded into its evidence."""
    kept: list[Observation] = []
    for seen in sorted(observations, key=order):
        for position, deeper in enumerate(kept):
            if deeper.resume is Resume.WILL_FAIL and _explains(deeper, seen):
                kept[position] = replace(deeper, evidence=deeper.evidence + seen.evidence)
                break
        else:
            kept.append(seen)
    return kept


def _explains(deeper: Observation, seen: Observation) -> bool:
    if seen.role in (Role.VAGUE, Role.INDEPENDENT):
        return seen.role is Role.VAGUE
    if (seen.cause, seen.wording) == (deeper.cause, deeper.wording):
        return True
    if deeper.cause == "config.mismatch":
        return seen.cause.startswith(("net.", "rpc.")) or seen.cause == "node.slurmd-down"
    # munged and the health check each need a step of their own, whatever upset them.
    return seen.cause in cause(deeper.cause).symptoms and not seen.cause.startswith(("munge.", "node.health"))


def order(seen: Observation) -> tuple[int, int]:
    tier = _TIERS.index(seen.role if seen.role in _TIERS else seen.resume)
    return tier, DEPTH.index(seen.cause) if seen.cause in DEPTH else len(DEPTH)


def observe(case: Case, promises: Sequence[Observation]) -> list[Observation]:
    node, host = case.node, case.host
    found = [] if "REBOOT_ISSUED" in node.flags else list(check_way_in(case))
    if host.outputs and not is_another_host(case):
        silent, refused = node.silent or not host.is_heard, "INVALID_REG" in node.flags and not promises
        found += [*check_munge(host, case.control), *check_slurmd(case), *check_way_out(host, case.control)]
        found += [*check_copy(host, case.control, silent=silent, refused=refused), *promises, *check_gpus(case)]
        found += [*check_storage(case), *check_running_scripts(case), *check_script_files(case)]
    found += [*check_hung_login(case), *check_reasons(case)]
    if not any(seen.resume is Resume.WILL_FAIL for seen in found):
        found += _without_fault(case, found)
    found = deepest_first(found)
    if found and found[0].resume in (Resume.READY, Resume.ASK_OWNER) and host.slurmd_answers and host.authenticates:
        found[0] = replace(found[0], evidence=(*found[0].evidence, _passed(case)))
    return found


def _without_fault(case: Case, found: Sequence[Observation]) -> Iterator[Observation]:
    """No probe has found a fault. That makes a node ready only if every probe that matters was read."""
    node = case.node
    causes = [cause_of(past) for past in case.reasons]
    evidence = tuple(map(reason_evidence, case.reasons[:1])) or (Evidence(f"state of {node.name}", node.state),)
    values = {"controller": case.control.name}
    if "INVALID_REG" in node.flags:
        refused = "node.invalid-registration"
        named = next((known for known in causes if refused in cause(known).symptoms), refused)
        if case.host.outputs and named != refused:
            yield Observation(refused, "again", values, evidence, alias=named)
        else:
            yield Observation(named, evidence=evidence)
        return
    told = {seen.cause for seen in found}
    after_kill = "COMPLETING" in node.flags and "node.kill-task-failed" in causes
    if (case.slow_to_complete or after_kill) and not told & {"node.epilog-failed", "node.kill-task-failed"}:
        yield Observation("node.stuck-completing", "unexplained", {}, evidence, Resume.UNKNOWN)
    elif node.out and (gaps := list(_gaps(case, causes))):
        known = next((known for known in causes if known in MEASURABLE), "node.not-responding" if node.silent else "")
        if (known and known not in told) or all(seen.resume is Resume.READY for seen in found):
            values = {"gaps": listed(gaps, 3), "title": cause(known).title if known else node.state}
            alias = known or (causes[0] if causes else "unknown")
            unproven = Observation("node.not-responding", "unproven", values, evidence, Resume.UNKNOWN)
            yield replace(unproven, confidence=Confidence.POSSIBLE, role=Role.STOPGAP, alias=alias)
    elif node.out and all(seen.role is Role.ASIDE for seen in found):
        wording = "resume" if node.taken_out else "clears"
        yield Observation("node.recovered", wording, values, evidence, Resume.READY)


def _gaps(case: Case, causes: Collection[str]) -> Iterator[str]:
    host = case.host
    if not host.outputs:
        yield "the node itself"
        return
    needed = {
        "authentication": host.authenticates,
        "slurmd": host.slurmd_answers,
        "the way to slurmd": not case.node.silent or bool(case.reach and case.reach.connection is Connection.OPEN),
        "its processes": bool(host.processes) or "node.kill-task-failed" not in causes,
        "its disks": bool(host.disks) or "node.disk-full" not in causes,
        "its hardware": bool(hardware_of(host)) or not {"node.low-memory", "node.cpu-topology"} & set(causes),
        "its earlier reasons": not (case.history_unread and _OVERWRITING & set(causes)),
    }
    yield from (name for name, read in needed.items() if not read)
    # A tool that is missing is no fault, but one that hangs may be.
    logs = (probes.LOG, probes.KERNEL_LOG)
    yield from (
        call.command.label for call, out in host.outputs.items() if out.status is None and call.command not in logs
    )


def _passed(case: Case) -> Evidence:
    host = case.host
    checks = {
        "MUNGE key and clock agree": host.opened,
        "slurmd answers": True,
        "the controller accepts its requests": host.is_heard,
        "its port is open": case.reach and case.reach.connection is Connection.OPEN,
        "memory and CPUs are as configured": hardware_of(host),
        "no process is stuck": host.processes,
        "its mounts answer": host.output(probes.MOUNTS),
    }
    return Evidence(f"probes on {host.name}", "; ".join(text for text, passed in checks.items() if passed))
