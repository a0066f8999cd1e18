"""One node, and all the evidence on it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.client.reservations import Reservation
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.readings.connections import Reach
from diagnostics.slurm.node_reasons import cause_of
from diagnostics.system import PastReason


@dataclass(frozen=True, kw_only=True)
class History:
    """What Slurm remembers of a node beyond its state."""

    reasons: tuple[PastReason, ...] = ()  # since it was last in service, the present one first
    earlier: tuple[PastReason, ...] = ()  # of the outages before that, the oldest first
    unread: bool = False
    slow_to_complete: bool = False
    reservation: Reservation | None = None  # for maintenance


@dataclass(frozen=True, kw_only=True)
class Case:
    node: Node
    host: Host
    control: Control
    history: History = History()
    users: tuple[str, ...] = ()  # some who have had jobs lately
    reach: Reach | None = None
    peers: tuple[Host, ...] = ()  # nodes in service that are like this one
    neighbours: tuple[Host, ...] = ()  # its peers, or if it has none, nodes in service that share a partition with it
    working_siblings: Collection[str] = ()  # nodes in service with as much memory configured
    last_sweep: Host | None = None  # what a sweep has kept of its previous visit

    @cached_property
    def causes(self) -> list[str]:
        """What its reasons name, the present one first."""
        reasons = [(past.reason, past.reason_by) for past in self.history.reasons]
        if not reasons and self.node.reason:
            reasons = [(self.node.reason, self.node.reason_by)]
        return [cause_of(reason, by) for reason, by in reasons]

    @property
    def entered(self) -> bool:
        """drainbot has logged in to it, and not to some other machine of the cluster that its name leads to."""
        conf, identity = self.control.conf, self.host.identity
        if not (conf and identity) or identity.host in (self.node.name, self.node.host_name.partition(".")[0]):
            return bool(self.host.outputs)
        return identity.host not in conf.nodes and identity.host != self.control.name

    @property
    def job_would_not_end(self) -> bool:
        return self.history.slow_to_complete or "node.kill-task-failed" in self.causes

    def lead_up(self, span: timedelta) -> datetime | None:
        """From when a log bears on this outage: `span` before it began, but not before the previous one ended."""
        began = min((past.start for past in self.history.reasons), default=self.node.since or self.node.read_at)
        ends = [past.end for past in self.history.earlier if past.end]
        return max([began - span, *ends]) if began else None
