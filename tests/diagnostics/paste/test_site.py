import re
from pathlib import Path

import pytest

from diagnostics.errors import BadInput
from diagnostics.signatures.site import load
from tests.diagnostics.paste.cases import causes, report, top

MANUAL = Path(__file__).parents[3] / "docs/explain.md"
CAUSE = '["site.x"]\ntitle = "X"\nmeaning = "Y."\n'


def signature(match, example="x", more=""):
    return f"{CAUSE}[[\"site.x\".signatures]]\nmatch = '{match}'\nexample = '{example}'\n{more}"


@pytest.fixture
def site(tmp_path):
    def loaded(text):
        (tmp_path / "own.toml").write_text(text)
        return load(tmp_path / "own.toml")

    return loaded


def test_the_manuals_example(site):
    own = site(re.search(r'```toml\n(\["site\..*?)```', MANUAL.read_text(), re.DOTALL)[1])
    text = "Mar  2 04:10:11 node07 kernel: This client was evicted by fs1-OST0003\nKill task failed on node node07"
    (finding,) = report(text, site=own).findings
    assert (finding.summary, finding.runbook) == (
        "node07: Lustre evicted the client.",
        "https://wiki.example.org/lustre",
    )
    assert finding.detail.startswith("fs1-OST0003 evicted it.")
    assert finding.next_steps[-1].host == "node07"
    assert top("Check for out of sync clocks", site=own).runbook == "https://wiki.example.org/time"
    assert causes("gpu-burn: FAULTY on GPU 3", site=own) == ["node.health-check"]
    assert causes("gpu-burn: FAULTY on GPU 3") == []


def test_a_pattern_that_would_backtrack_for_ever_is_harmless(site):
    assert causes("a" * 5000 + "!b", site=site(signature("(a+)+b", "ab"))) == []


def test_an_empty_file_adds_nothing(site):
    assert causes("Check for out of sync clocks", site=site("")) == ["munge.clock-skew"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('["site.x"\n', "line 1"),
        (signature("(x"), r'\["site.x"\], signatures 1, match: missing \)'),
        (signature("(?<=a)x"), "no look-around"),
        (signature("x*"), "matches any text"),
        (signature("y"), "signatures 1: it does not match its own example"),
        (signature("x", more='says = ["{what}"]'), "says uses {what}"),
        (signature("x", more="wek = true"), "signatures 1, wek: no such key"),
        (CAUSE, "needs a title, a meaning and signatures"),
        (CAUSE + 'severity = "bad"', "severity: Input should be 'critical'"),
        (CAUSE + 'repair = [{ text = "Do.", command = "ls {path}" }]', "repair 1: {path} cannot be filled"),
        (signature("x").replace("title", 'symptoms = ["nope"]\ntitle'), '"nope" is not a cause'),
        ('["munge.clock-skw"]\nrunbook = "https://a.example"', 'did you mean "munge.clock-skew"'),
        ('["munge.clock-skew"]\nrunbook = "javascript:x"', "runbook: it must be an http"),
        ('["munge.clock-skew"]\ntitle = "Mine"', "title: a built-in cause takes only"),
        ('[munge.clock-skew]\nrunbook = "https://a.example"', "an id with a dot needs quotes"),
        ("runbook = 3", "valid dictionary"),
    ],
)
def test_a_mistake_is_reported_with_its_place(site, text, complaint):
    with pytest.raises(BadInput, match=rf"own\.toml.*{complaint}"):
        site(text)
