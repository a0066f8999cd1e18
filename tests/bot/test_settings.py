import tomllib
from pathlib import Path

import pytest

from bot.clusters import Cluster, Clusters, site_named
from bot.settings import load_settings, secret
from diagnostics.errors import BadInput
from handlers.cli.reach import Reach

EXAMPLE = """
state_dir = "/var/lib/drainbot"
[slack]
mode = "socket"
incident_channel = "C0123OPS"
[http]
listen = "127.0.0.1:3000"
[approvals]
approvers = ["U0123KIM", "S0123ONCALL"]
[clusters.hpc-1]
kind = "slurm"
ssh = "oncall@login1"
slurm_bin = "/opt/slurm/bin"
actions = ["resume"]
watch_seconds = 30
[clusters.hpc2]
ssh = ["a", "b"]
channels = ["C0GPU"]
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "drainbot.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "drainbot.toml")

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_example_loads_however_it_was_saved(load, encoding, newline):
    settings = load(EXAMPLE.replace("\n", newline), encoding)
    assert settings.state_dir == Path("/var/lib/drainbot")
    assert [site.ssh for site in settings.clusters.values()] == [("oncall@login1",), ("a", "b")]
    assert settings.approvals.approvers == ("U0123KIM", "S0123ONCALL")


def test_variables_override_the_file(load, monkeypatch):
    monkeypatch.setenv("DRAINBOT_STATE_DIR", "/data")
    monkeypatch.setenv("DRAINBOT_APPROVALS__APPROVERS", '["U0LEE"]')
    monkeypatch.setenv("DRAINBOT_CLUSTERS__HPC_1__SSH", "x,y")
    monkeypatch.setenv("DRAINBOT_SERVICE_PORT", "Kubernetes sets this for a service named drainbot")
    settings = load(EXAMPLE)
    assert (settings.state_dir, settings.approvals.approvers) == (Path("/data"), ("U0LEE",))
    assert (settings.clusters["hpc-1"].ssh, settings.clusters["hpc-1"].actions) == (("x", "y"), ("resume",))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[approvals]\naprovers = []", "approvals.aprovers is not a setting; did you mean approvers?"),
        ("[cluster.a]", "cluster is not a setting; did you mean clusters?"),
        ("[clusters.a]\nzzz = 1", "clusters.a.zzz is not a setting; choose from kind, ssh"),
        ("[clusters.a]\nkind = 'pbs'", 'clusters.a.kind is "pbs"; write slurm or marathon'),
        ("[clusters.a]\nactions = ['resum']", '"resum" is not an action'),
        ("[clusters.a]\nwatch_seconds = 'often'", "clusters.a.watch_seconds is wrong"),
        ("[clusters]\nssh = 'x'", "each cluster needs a table"),
        ("[slack]\nincident_channel = '#ops'", "not the id of a channel"),
        ("[http]\nlisten = '3000'", "like 127.0.0.1:3000"),
        ("[http]\nlisten = ':99999'", "like 127.0.0.1:3000"),
        ("[slack]\npublic_url = 'bot.example.org'", "like https://"),
        ("[clusters.a]\nchannels = '#gpu'", '"#gpu" in channels is not the id'),
        ("[clusters.a]\nurl = 'http://m1'", 'clusters.a.url is a setting only where kind = "marathon"'),
        ("[people]\naccounts = { alice = 'U0123ABC' }", '"alice" is not the id of a Slack user; write U0123ABC ='),
        ("[people]\naccounts = { U0123ABC = 'Alice Smith' }", "is not a login name"),
        ("[people]\nemail_domain = 'alice@example.org'", "not a domain"),
        ("state_dir = ''", "state_dir is wrong: it is empty"),
        ("state_dir = '~no-such-user/state'", "no home folder"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="endless nesting"),
        pytest.param("a = " + "9" * 5000, "not valid TOML", id="endless number"),
        ("[slack]\nmode = “http”", "line 2.*curly quotes"),
        ("[clusters.a]\nchannels = 'C01'\n[clusters.b]\nchannels = 'C01'", "listed by two clusters"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, text, complaint):
    with pytest.raises(BadInput, match=complaint):
        load(text)


def test_the_file_where_the_manual_puts_it_is_read_unless_another_is_named(tmp_path, monkeypatch, load):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "elsewhere"))
    monkeypatch.delenv("DRAINBOT_CONFIG")
    assert not load_settings().clusters
    (tmp_path / ".config/drainbot").mkdir(parents=True)
    (tmp_path / ".config/drainbot/drainbot.toml").write_text("[clusters.mine]")
    assert list(load_settings().clusters) == ["mine"]
    assert list(load("[clusters.named]").clusters) == ["named"]
    monkeypatch.setenv("DRAINBOT_CONFIG", str(tmp_path / "drainbot.toml"))
    assert list(load_settings().clusters) == ["named"]


def test_a_file_with_every_setting_of_the_first_release_keeps_its_meaning():
    path = Path(__file__).with_name("first-release-settings.toml")
    loaded = load_settings(path).model_dump(mode="json", exclude_unset=True, serialize_as_any=True)
    assert loaded == tomllib.loads(path.read_text())


def test_settings_that_were_not_asked_for_do_not_name_another_cluster(load, tmp_path, monkeypatch):
    monkeypatch.delenv("DRAINBOT_CONFIG")
    settings = load("[clusters.hpc1]\nssh = 'oncall@login1'")
    reaches = [Reach(ssh="kim@login1"), Reach(ssh="elsewhere"), Reach(tmp_path / "drainbot.toml", ssh="login2")]
    assert [reach.site(settings)[0] for reach in reaches] == ["hpc1", "elsewhere", "hpc1"]


def test_an_account_may_come_from_a_variable(load, monkeypatch):
    monkeypatch.setenv("DRAINBOT_PEOPLE__ACCOUNTS__U0BOB", "Bob")
    people = load("[people]\naccounts = { U0ALICE = 'alice' }\nemail_domain = '@Example.org'").people
    assert (people.accounts, people.email_domain) == ({"U0ALICE": "alice", "U0BOB": "Bob"}, "example.org")


def test_a_misspelt_variable_is_named(monkeypatch):
    monkeypatch.setenv("DRAINBOT_SLACK__MOED", "http")
    with pytest.raises(BadInput, match=r"a DRAINBOT_ variable, slack.moed .* did you mean mode"):
        load_settings()


def test_a_secret_may_come_from_a_file(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("xoxb-1\n")
    monkeypatch.setenv("SLACK_BOT_TOKEN_FILE", str(tmp_path / "token"))
    assert secret("SLACK_BOT_TOKEN").get_secret_value() == "xoxb-1"
    assert secret("SLACK_APP_TOKEN") is None


def test_a_cluster_is_chosen_by_a_word_or_by_the_channel(load):
    settings = load(EXAMPLE)
    clusters = Clusters(*(Cluster(name, site) for name, site in settings.clusters.items()))

    def choose(*args):
        cluster, rest = clusters.choose(*args)
        return cluster.name, rest

    assert choose("hpc-1 4812", "C0GPU") == choose("4812 hpc-1") == ("hpc-1", "4812")
    assert choose("4812", "C0GPU") == ("hpc2", "4812")
    assert choose("4812", "C0GPU", "hpc-1") == ("hpc-1", "4812")
    with pytest.raises(BadInput, match="hpc-1 or hpc2"):
        choose("4812", "C0OTHER")
    with pytest.raises(BadInput, match='No cluster is named "hpc3"'):
        site_named(settings, "hpc3")


@pytest.mark.parametrize(
    "line",
    [
        "url = 'http://bot:hunter2@m1'",
        "url = 'http://bot:12/hunter2@m1'",
        "url = 'http://m1'\ncredentials_env = 'bot:hunter2'",
    ],
)
def test_a_password_in_the_wrong_place_is_refused_and_not_repeated(load, line):
    with pytest.raises(BadInput) as caught:
        load(f"[clusters.shop]\nkind = 'marathon'\n{line}")
    assert "hunter2" not in str(caught.value)


def test_a_secret_of_two_lines_is_refused_and_not_repeated(monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-1\nxapp-2")
    with pytest.raises(BadInput, match=r"^SLACK_BOT_TOKEN must hold the secret alone, on one line; [a-z ]*\.$"):
        secret("SLACK_BOT_TOKEN")


def test_a_cluster_that_cannot_be_meant_is_passed_over(load):
    settings = load("[clusters.hpc1]\nchannels = 'C0HPC'\n[clusters.shop]\nkind = 'marathon'\nurl = 'http://127.0.0.1'")
    clusters = Clusters(*(Cluster(name, site) for name, site in settings.clusters.items()))
    asked = [("/shop/web",), ("/shop/web", "C0HPC", "hpc1"), ("Shop web",), ("4812_7",), ("web", "C0HPC")]
    assert [clusters.choose(*args)[0].name for args in asked] == ["shop", "shop", "shop", "hpc1", "hpc1"]
    with pytest.raises(BadInput, match="hpc1 or shop"):
        clusters.choose("web")
