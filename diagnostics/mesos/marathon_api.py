"""Marathon's endpoints, and the fields of their replies that are kept: the same for 0.15 to 1.10.

An app's env, secrets, labels, command, URIs and image are left out on purpose. So is the body of a readiness check.
"""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, ConfigDict, Field, RootModel, field_validator, model_validator
from pydantic.alias_generators import to_camel

from diagnostics.masking import MASK, mask
from diagnostics.mesos.api import Record
from diagnostics.transport.http import Endpoint, origin
from diagnostics.words import clip

APP_ID = r"(/[A-Za-z0-9][A-Za-z0-9._-]*)+"
Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]

_ASSIGNED = re.compile(r"(\s(?:-e|--env)[ =]['\"]?\w+=|\b[A-Z][A-Z0-9_]+=)\S+")  # Mesos quotes a failed `docker run`
_SHORTEST_SECRET = 4  # hiding every "1" and "on" would garble a message


class Camel(Record):
    model_config = ConfigDict(alias_generator=to_camel)


class Failure(Camel):
    state: str = "a failure"
    message: str = ""
    host: str = "an unknown host"
    timestamp: Time | None = None
    version: Time | None = None


class HealthResult(Camel):
    alive: bool = False


class Task(Camel):
    host: str = ""
    state: str = ""  # old versions give none
    started_at: str = ""
    version: Time | None = None
    health_check_results: tuple[HealthResult | None, ...] = ()


class HealthCheck(Camel):
    protocol: str = "HTTP"
    path: Annotated[str, AfterValidator(lambda path: path.partition("?")[0])] = ""
    grace_period_seconds: int = 300


class Strategy(Camel):
    minimum_health_capacity: float = 1
    maximum_over_capacity: float = 1


class Port(Camel):
    port: int = 0
    host_port: int = 0


class Docker(Camel):
    port_mappings: tuple[Port, ...] = ()


class Persistent(Camel):
    size: float = 0


class Volume(Camel):
    persistent: Persistent | None = None


class Container(Camel):
    docker: Docker = Docker()  # held the port mappings before 1.5
    port_mappings: tuple[Port, ...] = ()
    volumes: tuple[Volume, ...] = ()


class VersionInfo(Camel):
    last_config_change_at: Time | None = None


class Size(Camel):
    cpus: float = 0
    mem: float = 0
    disk: float = 0
    gpus: float = 0


class App(Size):
    id: str
    instances: int = 1
    constraints: tuple[tuple[str, ...], ...] = ()
    accepted_resource_roles: tuple[str, ...] = ()
    role: str = ""
    require_ports: bool = False
    ports: tuple[int, ...] = ()
    port_definitions: tuple[Port, ...] = ()
    container: Container = Container()
    upgrade_strategy: Strategy = Strategy()
    health_checks: tuple[HealthCheck, ...] = ()
    version: Time | None = None
    version_info: VersionInfo = VersionInfo()
    tasks: tuple[Task, ...] = ()
    tasks_running: int | None = None
    tasks_staged: int = 0
    tasks_healthy: int = 0
    tasks_unhealthy: int = 0
    last_task_failure: Failure | None = None

    @model_validator(mode="before")
    @classmethod
    def _hide_env_in_failure(cls, raw: Any) -> Any:
        """The one free text that is kept can quote the environment, whose values are known only here."""
        if not isinstance(raw, dict) or not isinstance(failure := raw.get("lastTaskFailure"), dict):
            return raw
        message = str(failure.get("message") or "")[:100_000]
        for value in sorted(_texts([raw.get("env"), raw.get("secrets")]), key=len, reverse=True):
            if len(value) >= _SHORTEST_SECRET:
                message = message.replace(value, MASK)
        message = clip(mask(hide_assignments(message)), 1000)
        return raw | {"lastTaskFailure": failure | {"message": message}}

    @property
    def needs(self) -> dict[str, float]:
        """What one instance takes on one agent."""
        disk = self.disk + sum(volume.persistent.size for volume in self.container.volumes if volume.persistent)
        sizes = {"cpus": self.cpus, "mem": self.mem, "disk": disk, "gpus": self.gpus}
        return {name: size for name, size in sizes.items() if size > 0}

    @property
    def fixed_ports(self) -> list[int]:
        if mappings := self.container.port_mappings or self.container.docker.port_mappings:
            return [mapping.host_port for mapping in mappings if mapping.host_port]
        ports = [definition.port for definition in self.port_definitions] or self.ports
        return [port for port in ports if port and self.require_ports]

    @property
    def resident(self) -> bool:
        return any(volume.persistent for volume in self.container.volumes)

    def is_current(self, version: datetime | None) -> bool:
        """Whether a task of that version runs today's configuration. Scaling also makes a new version."""
        changed = self.version_info.last_config_change_at or self.version
        return version is None or changed is None or version >= changed


class PodContainer(Camel):
    resources: Size = Size()


class PodConstraint(Camel):
    field_name: str
    operator: str
    value: str = ""


class Placement(Camel):
    constraints: tuple[PodConstraint, ...] = ()
    accepted_resource_roles: tuple[str, ...] = ()


class Scheduling(Camel):
    placement: Placement = Placement()


class Pod(Camel):
    id: str
    containers: tuple[PodContainer, ...] = ()
    executor_resources: Size = Size(cpus=0.1, mem=32, disk=10)
    scheduling: Scheduling = Scheduling()

    def as_app(self) -> App:
        """A pod is placed as one app of its containers' size and its executor's."""
        sizes = [self.executor_resources, *(container.resources for container in self.containers)]
        totals: dict[str, Any] = {name: sum(getattr(size, name) for size in sizes) for name in Size.model_fields}
        placement = self.scheduling.placement
        rules = tuple((rule.field_name, rule.operator, rule.value) for rule in placement.constraints)
        return App(id=self.id, constraints=rules, accepted_resource_roles=placement.accepted_resource_roles, **totals)


class Resource(Camel):
    name: str
    role: str = "*"
    scalar: float = 0


class Offer(Camel):
    hostname: str = "an unnamed agent"
    resources: tuple[Resource, ...] = ()


class UnusedOffer(Camel):
    offer: Offer
    reason: tuple[str, ...] = ()


class Rejections(Camel):
    reason: str
    declined: int = 0


class OfferSummary(Camel):
    processed_offers_count: int = 0
    unused_offers_count: int = 0
    reject_summary_last_offers: tuple[Rejections, ...] = ()


class Delay(Camel):
    time_left_seconds: int = 0
    overdue: bool = True


class Queued(Camel):
    app: App | None = None
    pod: Pod | None = None
    count: int = 1
    role: str = ""
    delay: Delay = Delay()
    since: Time | None = None
    processed_offers_summary: OfferSummary | None = None  # from 1.4, like the next
    last_unused_offers: tuple[UnusedOffer, ...] = ()

    @property
    def spec(self) -> App | None:
        return self.pod.as_app() if self.pod else self.app


class Queue(Camel):
    queue: tuple[Queued, ...]


class Response(Camel):
    status: int | None = None


class Readiness(Camel):
    name: str = "unnamed"
    task_id: str = "a task"
    ready: bool = False
    last_response: Response = Response()


class CurrentAction(Camel):
    action: str = Field("", validation_alias=AliasChoices("action", "type"))
    app: str = Field("", validation_alias=AliasChoices("app", "pod"))
    readiness_check_results: tuple[Readiness, ...] = Field(
        (), validation_alias=AliasChoices("readinessCheckResults", "readinessChecks")
    )


class Deployment(Camel):
    id: str
    version: Time | None = None  # when it began
    affected_apps: tuple[str, ...] = ()
    affected_pods: tuple[str, ...] = ()
    current_actions: tuple[CurrentAction, ...] = ()

    @property
    def affected(self) -> tuple[str, ...]:
        return self.affected_apps + self.affected_pods


class Deployments(RootModel[tuple[Deployment, ...]]):
    pass


class OneApp(Camel):
    app: App


class Flags(Record):
    mesos_role: str = ""
    mesos_leader_ui_url: str = ""
    master: str = ""
    features: tuple[str, ...] | None = None

    @field_validator("mesos_leader_ui_url", "master")
    @classmethod
    def _address_only(cls, value: str) -> str:
        """Either can hold a password, and a zk:// address is of no use here."""
        url = value if "://" in value else f"http://{value}"
        path = re.fullmatch(r"\w+://[^/]*([\w/.-]*?)/*", url)
        return origin(url) and origin(url) + (path[1] if path else "")


class Info(Record):
    version: str
    leader: str = ""
    marathon_config: Flags = Flags()


def hide_assignments(text: str) -> str:
    return _ASSIGNED.sub(rf"\1{MASK}", text)


def _texts(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return {text for part in (value.values() if isinstance(value, dict) else value) for text in _texts(part)}
    return set() if value is None else {str(value)}


INFO = Endpoint("marathon.info", "GET /v2/info", label="Marathon /v2/info", reply=Info)
QUEUE = Endpoint("marathon.queue", "GET /v2/queue?embed=lastUnusedOffers", label="Marathon /v2/queue", reply=Queue)
DEPLOYMENTS = Endpoint(
    "marathon.deployments", "GET /v2/deployments", label="Marathon /v2/deployments", reply=Deployments
)
APP = Endpoint("marathon.app", "GET /v2/apps{app_id}", {"app_id": APP_ID}, label="Marathon /v2/apps", reply=OneApp)
