"""Negative controls: gives each check the defect that it must detect, to show that it can fail."""

import dataclasses
import json
import pathlib
import shutil
import subprocess
from collections.abc import Callable

import audit
import leak_checks
import resource_growth
from audit import Json
from campaign_fixture import CampaignFixture, CheckFailure


def expect_error(errors: list[str], expected_text: str) -> None:
    if not any(expected_text in error for error in errors):
        raise CheckFailure(f"a check missed its defect: expected '{expected_text}' in {errors}")


def test_audit_checks(fixture: CampaignFixture, report: Json) -> None:
    """The first journal starts with every workload in table order, so its run 1 is a pass."""
    copy = fixture.path.parent / "corrupted"
    shutil.copytree(fixture.output_directory, copy, ignore=shutil.ignore_patterns("*.log"))
    journal = copy / "journal/1.jsonl"
    header, *lines = map(json.loads, journal.read_text().splitlines())
    start, end = (line for line in lines if line["number"] == 1)
    others = [line for line in lines if line["number"] != 1]
    for replacement_lines, expected_text in [
        ([], "run 1 began, and is not in the journal"),
        ([start], "run 1 is lost without cause"),
        ([start, end, end], "run 1 has ended 2 times"),
        ([start, end | {"outcome": "fail"}], "outcome is fail, not pass"),
        ([start, end, end | {"number": max(fixture.ground_truth.workloads)}], "never began"),
        ([], "the report has"),
    ]:
        journal.write_text("".join(f"{json.dumps(line)}\n" for line in [header, *others, *replacement_lines]))
        expect_error(audit.find_errors(copy, report, fixture.ground_truth), expected_text)

    def audit_with_findings(change: Callable[[Json], Json]) -> list[str]:
        return audit.find_errors(
            copy, report | {"findings": [change(finding) for finding in report["findings"]]}, fixture.ground_truth
        )

    expect_error(audit_with_findings(lambda finding: finding | {"kind": "spin"}), "kind is spin, not deadlock")
    expect_error(
        audit_with_findings(lambda finding: {key: finding[key] for key in finding if key != "snapshot"}), "no snapshot is shown"
    )
    next(copy.glob("runs/*.json")).write_text("{")
    expect_error(audit_with_findings(lambda finding: finding), "is not valid JSON")
    shutil.rmtree(copy)


def test_leak_checks(fixture: CampaignFixture) -> None:
    subprocess.run("setsid sleep 1000 &", shell=True, check=True)
    expect_error(leak_checks.check_leaked_processes(fixture, 0), "processes are left")
    for leaked_file in (
        fixture.output_directory / "runs/1-000001.json.draft",
        fixture.path / "tmp/1/stray",
        pathlib.Path("/dev/shm/stray"),
    ):
        leaked_file.touch()
        expect_error(leak_checks.check_leaked_files(fixture), str(leaked_file))
        leaked_file.unlink()
    expect_error(leak_checks.check_leaked_mounts(leak_checks.list_mounts() - {str(fixture.disk.path)}), "a mount is left")


def test_growth_check(early: resource_growth.ResourceUsage, runs: int) -> None:
    leaky = dataclasses.replace(early.worker, descriptors=early.worker.descriptors + runs)
    expect_error(resource_growth.find_errors(early, dataclasses.replace(early, worker=leaky)), "descriptors grew")
