"""Say what was skipped and why. In CI, where nothing should be missing, a skip fails the run."""

import os
from collections import Counter

import pytest


def skips(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    reports = reporter.stats.get("skipped", []) if reporter else []
    return Counter(report.longrepr[2].removeprefix("Skipped: ") for report in reports)


def in_ci():
    return os.environ.get("CI") == "true"


def pytest_sessionfinish(session):
    if in_ci() and skips(session.config) and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    if reasons := skips(config):
        terminalreporter.section("skipped, which fails CI" if in_ci() else "skipped", yellow=True)
        for reason, count in reasons.most_common():
            terminalreporter.line(f"{count} skipped: {reason}")
