"""Options and an environment shared by every test."""

import os
import re
from argparse import ArgumentTypeError
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from deploy.sandbox.cluster import VERSIONS

LIVE_TESTS = Path(__file__).with_name("live")
# With these a test could reach a real Slack, Redis or AWS, or send loopback traffic to a proxy.
OUTSIDE_SETTINGS = re.compile(r"(?i:\w+_proxy)|REDIS_URL|(SLACK|DRAINBOT|AWS)_\w*")
LONG_LEFT_OUT = pytest.StashKey[int]()

settings.register_profile(
    "quick", max_examples=50, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")


def slurm_versions(text):
    versions = list(VERSIONS) if text == "all" else text.split(",")
    if not set(versions) <= set(VERSIONS):
        raise ArgumentTypeError(f"choose from {', '.join(VERSIONS)} or all, not {text!r}")
    return versions


def pytest_addoption(parser):
    parser.addoption(
        "--slurm", type=slurm_versions, default=VERSIONS[0], help="Slurm versions for live tests: 22.05,26.05 or all"
    )
    parser.addoption("--gate", action="store_true", help="reach every live cluster through drainbot gate")
    parser.addoption("--long", action="store_true", help="also run the tests marked long")
    parser.addoption("--record", action="store_true", help="let the tests marked records rewrite their recordings")


def pytest_configure(config):
    config.addinivalue_line("markers", "records: rewrites a recording when run by ./dev record")
    for name in list(os.environ):
        if OUTSIDE_SETTINGS.fullmatch(name):
            del os.environ[name]
    os.environ["DRAINBOT_CONFIG"] = os.devnull  # so that no test finds a real cluster in ~/.config/drainbot


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.is_relative_to(LIVE_TESTS):
            item.add_marker(pytest.mark.live)
        # A module's tests share a cluster for each version, so one worker must run them all.
        item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}{version_of(item)}"))
    yield  # -m and -k choose here
    # The slow ones must not be left for last, nor a module with a large cluster run on every version at once.
    items.sort(key=lambda item: (not item.get_closest_marker("live"), version_of(item)))
    if not config.getoption("--long"):
        leave_out_long_tests(config, items)


def version_of(item):
    return item.callspec.params.get("slurm_version", "") if hasattr(item, "callspec") else ""


def leave_out_long_tests(config, items):
    long_tests = [item for item in items if item.get_closest_marker("long")]
    items[:] = [item for item in items if not item.get_closest_marker("long")]
    config.hook.pytest_deselected(items=long_tests)
    config.stash[LONG_LEFT_OUT] = len(long_tests)
    if hasattr(config, "workeroutput"):
        config.workeroutput["long_left_out"] = len(long_tests)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    """Under xdist only the workers collect, and each of them collects everything."""
    if count := getattr(node, "workeroutput", {}).get("long_left_out"):
        node.config.stash[LONG_LEFT_OUT] = count


def pytest_terminal_summary(terminalreporter, config):
    if count := config.stash.get(LONG_LEFT_OUT, 0):
        terminalreporter.write_sep("!", f"LONG TESTS NOT RUN: {count} (add --long)", yellow=True, bold=True)


@pytest.fixture(scope="session")
def recording(pytestconfig):
    """Whether to write recordings afresh."""
    return pytestconfig.getoption("--record")
