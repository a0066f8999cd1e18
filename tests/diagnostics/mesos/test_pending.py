import json
import shlex

import pytest

from deploy.sandbox.mesos import Agent, App, Scene
from deploy.sandbox.mesos.scene import ago
from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.mesos.site import MarathonSite
from diagnostics.transport.replay import Recorder, Replay
from tests.diagnostics.mesos.replies import data, text

OLD, NEW = (1, 1, 7), (1, 8, 222)
RESOURCES, CONSTRAINTS = "marathon.insufficient-resources", "marathon.constraints"


@pytest.fixture
def ask(local, marathon):
    async def first_finding(agents=(), version=NEW, fields=None, **app):
        local.scene = Scene(list(agents), [App("/a", fields=fields or {}, **app)], version)
        return (await marathon.why_pending("/a")).findings[0]

    return first_finding


def failure(message="Command exited with status 1", **fields):
    found = {"state": "TASK_FAILED", "host": "a1", "message": message, "timestamp": ago(seconds=20)}
    return {"lastTaskFailure": found | fields}


@pytest.mark.parametrize(
    ("version", "closest", "confidence"), [(NEW, "the best offer", "confirmed"), (OLD, "the closest agent", "likely")]
)
async def test_a_stuck_restart_gets_the_shortfall_and_the_arithmetic(local, marathon, version, closest, confidence):
    local.scene.version = version
    report = await marathon.why_pending("shop/web/")
    [finding] = report.findings
    assert (finding.cause, finding.subjects, finding.outlook) == (RESOURCES, ("/shop/web",), "blocked")
    assert finding.summary == f"/shop/web cannot start: it needs 256 MB of memory; {closest} has 176: 80 short."
    assert (finding.confidence, finding.diagnose, report.unread) == (confidence, ("agent04",), ())
    for fact in ("agent01", "392 MB of memory free between them", "8 instances, double", "1024 MB", "just one more"):
        assert fact in finding.detail
    [lower] = [step for step in finding.next_steps if "minimumHealthCapacity" in step.text]
    *_, body, url = shlex.split(lower.command)
    assert json.loads(body) == {"upgradeStrategy": {"minimumHealthCapacity": 0.75, "maximumOverCapacity": 1}}
    assert url == f"{local.url}/v2/apps/shop/web?force=true"
    assert "3 of 4 instances" in lower.text


async def test_restarting_a_lone_instance_costs_downtime(ask):
    finding = await ask([Agent("a1", mem=10)], action="RestartApplication")
    assert any("from 1 to 0," in step.text and "downtime" in step.text for step in finding.next_steps)


async def test_scaling_up_gets_no_restart_advice(ask):
    finding = await ask([Agent("a1", mem=10)], action="ScaleApplication")
    assert "minimumHealthCapacity" not in str(finding)


async def test_the_closest_agent_is_one_that_the_app_may_use(ask):
    public = Agent("public", mem=250, role="edge", declined_for=["UnfulfilledRole", "InsufficientMemory"])
    finding = await ask([public, Agent("a1", mem=20, cpus=0), Agent("a2", mem=100)])
    assert "has 100: 156 short" in finding.summary
    assert "1 agent by roles" in finding.detail


async def test_an_app_larger_than_every_agent_never_starts(ask):
    finding = await ask([Agent("a1")], fields={"mem": 5000})
    assert (finding.cause, finding.outlook) == (RESOURCES, "never")


@pytest.mark.parametrize(
    ("reasons", "cause", "word"),
    [
        (["UnfulfilledRole", "InsufficientCpus"], CONSTRAINTS, "role"),
        (["UnfulfilledConstraint", "InsufficientMemory"], CONSTRAINTS, "rack:CLUSTER:b"),
        (["UnfulfilledConstraint", "AgentMaintenance"], "marathon.maintenance", "a1"),
        (["NoCorrespondingReservationFound"], CONSTRAINTS, "reservation"),
        (["DeclinedScarceResources"], CONSTRAINTS, "GPUs"),
        (["InsufficientPorts"], RESOURCES, "host port 80"),
        (["InsufficientMemory"], RESOURCES, "usable memory"),
        (["SomethingNew"], "unknown", "could not tell"),
    ],
)
async def test_each_reason_for_declining(ask, reasons, cause, word):
    fields = {"constraints": [["rack", "CLUSTER", "b"]], "requirePorts": True, "ports": [80]}
    finding = await ask([Agent("a1", declined_for=reasons)], fields=fields)
    assert finding.cause == cause
    assert word in finding.summary


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"constraints": [["rack", "LIKE", "b|c"]]}, CONSTRAINTS),
        ({"constraints": [["rack", "UNLIKE", "a"]]}, CONSTRAINTS),
        ({"constraints": [["row", "CLUSTER", "1"]]}, CONSTRAINTS),
        ({"constraints": [["hostname", "UNIQUE"]], "tasks": [{"host": "a1"}]}, CONSTRAINTS),
        ({"constraints": [["rack", "MAX_PER", "1"]], "tasks": [{"host": "a1"}]}, CONSTRAINTS),
        ({"constraints": [["hostname", "UNIQUE"]], "tasks": [{"host": "a1", "version": ago(days=9)}]}, "unknown"),
        ({"constraints": [["rack", "LIKE", "(?=a)a"]]}, "unknown"),
        ({"acceptedResourceRoles": ["edge"]}, CONSTRAINTS),
        ({"container": {"docker": {"portMappings": [{"hostPort": 80}]}}}, RESOURCES),
        ({"ports": [80]}, "unknown"),
    ],
)
async def test_before_1_4_the_agent_list_is_judged(ask, fields, cause):
    agent = Agent("a1", declined_for=["unsaid"], fields={"attributes": {"rack": "a"}})
    assert (await ask([agent], OLD, fields)).cause == cause


async def test_without_mesos_an_old_marathon_gives_no_guess(local, marathon):
    local.scene.version = OLD
    local.overrides["/slaves"] = text("No leader elected", 503)
    report = await marathon.why_pending("/shop/web")
    assert [(finding.cause, finding.outlook) for finding in report.findings] == [("unknown", "unknown")]
    assert "No leader elected" in report.unread[0].why


async def test_the_queue_alone_is_enough(local, marathon):
    for path in ("/v2/info", "/v2/deployments", "/v2/apps/shop/web"):
        local.overrides[path] = text(status=404)
    report = await marathon.why_pending("/shop/web")
    assert "80 short" in report.findings[0].summary
    assert len(report.unread) == 4


async def test_counts_without_offers_borrow_the_numbers_from_mesos(local, marathon):
    [item] = local.scene.queue()
    local.overrides["/v2/queue"] = data({"queue": [item | {"lastUnusedOffers": None}]})
    assert "80 short" in (await marathon.why_pending("/shop/web")).findings[0].summary


async def test_a_pod_needs_its_containers_and_its_executor(local, marathon):
    [item] = local.scene.queue()
    pod = {"id": "/p", "containers": [{"resources": {"cpus": 0.1, "mem": 100}}] * 2}
    local.overrides["/v2/queue"] = data({"queue": [item | {"app": None, "pod": pod}]})
    [finding] = (await marathon.why_pending("/p")).findings
    assert "needs 232 MB of memory" in finding.summary
    assert "/v2/apps" not in str(finding.next_steps)


async def test_no_agent_in_service(ask):
    assert "no agent is in service" in (await ask([Agent("a1", fields={"active": False})])).summary


async def test_backoff_quotes_the_failure_and_names_what_it_points_to(local, marathon):
    message = "Failed to launch container: Failed to fetch all URIs for container 'c1' with exit status: 256"
    local.scene.apps = [App("/a", delay_seconds=130, fields=failure(message))]
    backoff, deeper = (await marathon.why_pending("/a")).findings
    assert (backoff.cause, deeper.cause, deeper.subjects) == ("marathon.backoff", "mesos.fetch-failed", ("/a",))
    assert "Failed to launch" in backoff.summary
    assert backoff.next_steps[-1].command == f"curl -fsS -X DELETE {local.url}/v2/queue/a/delay"


async def test_the_failure_of_a_replaced_version_is_not_blamed(ask):
    finding = await ask(delay_seconds=9, fields=failure(version=ago(days=3)))
    assert finding.cause == "marathon.backoff"
    assert "exited with status 1" not in str(finding)


@pytest.mark.parametrize(
    ("fields", "readiness", "cause", "word"),
    [
        ({"tasksRunning": 2, "tasksUnhealthy": 2}, [], "marathon.health-checks", "fail on 2 instances"),
        ({"tasksRunning": 1, "healthChecks": [{"path": "/up"}]}, [], "marathon.health-checks", "passed no health"),
        ({}, [{"name": "warm", "ready": False}], "marathon.health-checks", "check warm"),
        ({"tasksStaged": 1, "tasks": [{"host": "a1"}]}, [], "marathon.deploying", "staging on a1"),
        (failure(timestamp=ago(days=2)), [], "unknown", "could not tell"),
    ],
)
async def test_deploying_but_not_queued(ask, fields, readiness, cause, word):
    finding = await ask(to_launch=0, action="ScaleApplication", fields=fields, readiness=readiness)
    assert finding.cause == cause
    assert word in finding.summary


async def test_between_two_launches_a_fresh_failure_is_blamed(ask):
    finding = await ask(to_launch=0, action="ScaleApplication", fields=failure())
    assert finding.cause == "marathon.backoff"
    assert "status 1" in finding.summary


@pytest.mark.parametrize(("minutes", "outlook"), [(1, "waiting"), (600, "unknown")])
async def test_a_stop_that_drags_on_is_not_promised_to_end(local, marathon, minutes, outlook):
    local.scene.apps = [App("/a", to_launch=0, action="StopApplication")]
    local.scene.apps[0].version = ago(minutes=minutes)
    assert (await marathon.why_pending("/a")).findings[0].outlook == outlook


@pytest.mark.parametrize("action", ["ScaleApplication", ""])
@pytest.mark.parametrize(("minutes", "outlook"), [(1, "waiting"), (600, "unknown")])
async def test_a_launch_that_drags_on_is_not_promised_to_end(local, marathon, action, minutes, outlook):
    """As when a quota runs out part of the way: every offer was used, and no more come."""
    local.scene.apps = [App("/a", action=action)]
    local.scene.apps[0].version = ago(minutes=minutes)
    [item] = local.scene.queue()
    all_used = {"lastUnusedOffers": [], "processedOffersSummary": {"processedOffersCount": 2}}
    local.overrides["/v2/queue"] = data({"queue": [item | all_used]})
    [finding] = (await marathon.why_pending("/a")).findings
    assert (finding.cause, finding.outlook) == ("marathon.deploying", outlook)
    assert ("10 h" in finding.detail) == (outlook == "unknown")


async def test_a_healthy_app_has_no_finding(marathon):
    report = await marathon.why_pending("/shop/cart")
    assert (report.findings, report.headline) == ((), "/shop/cart is not waiting or deploying.")


@pytest.mark.parametrize(("subject", "apps"), [("", ["/shop/web", "/shopping"]), ("/shop", ["/shop/web"])])
async def test_everything_or_a_group(local, marathon, subject, apps):
    local.scene.apps.append(App("/shopping"))
    assert [finding.subjects[0] for finding in (await marathon.why_pending(subject)).findings] == apps


@pytest.mark.parametrize("subject", ["/nope", "/shop/../../info", "/a?force=true", "a b"])
async def test_what_is_no_app_is_refused(local, marathon, subject):
    with pytest.raises(BadInput):
        await marathon.why_pending(subject)


async def test_an_unread_queue_is_never_taken_for_an_empty_one(local, marathon):
    local.overrides["/v2/queue"] = data({"message": "Could not determine the current leader"}, 502)
    with pytest.raises(CannotAnswer, match="current leader"):
        await marathon.why_pending("")


async def test_env_and_secrets_reach_neither_a_report_nor_a_recording(local, site, transport, tmp_path):
    private = {
        "env": {"PLAIN": "tulip-one", "DB": {"secret": "db"}},
        "secrets": {"db": {"source": "tulip/two"}},
        "cmd": "serve tulip-three",
        "labels": {"note": "tulip-four"},
        "healthChecks": [{"path": "/up?key=tulip-five"}, {"protocol": "COMMAND", "command": {"value": "tulip-six"}}],
    }
    leaky = failure("cannot use tulip-one in 'docker run -e older=tulip-seven'")
    readiness = [{"ready": False, "lastResponse": {"status": 500, "body": "tulip-eight"}}]
    local.scene.apps.append(App("/a", action="StartApplication", delay_seconds=5, fields=private | leaky))
    local.scene.apps[-1].readiness = readiness
    recorder = Recorder(transport, "marathon")
    report = await site.system(recorder).why_pending("")
    recorder.save(tmp_path / "r.json")
    assert "cannot use [masked]" in str(report)
    assert "tulip" not in str(report) + (tmp_path / "r.json").read_text()
    assert await site.system(Replay.load(tmp_path / "r.json")).why_pending("") == report


async def test_printed_commands_log_in_without_the_bots_password(local, monkeypatch):
    monkeypatch.setenv("SHOP_LOGIN", "bot:tulip")
    site = MarathonSite(kind="marathon", url=local.url, credentials_env="SHOP_LOGIN")
    [finding] = (await site.system(site.transport()).why_pending("/shop/web")).findings
    assert finding.next_steps[-1].command.startswith('curl -u "$USER" ')
    assert "tulip" not in str(finding)
