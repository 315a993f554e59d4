"""Checks a campaign's output directory and report against the ground-truth log. Parses the journals without hangtrap."""

import json
import pathlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ground_truth_log import GroundTruthLog
from workloads import Workload

Json = dict[str, Any]
UNFINISHED = ("lost", "interrupted")


def read_journal_lines(output_directory: pathlib.Path) -> list[Json]:
    texts = [path.read_text() for path in sorted(output_directory.glob("journal/*.jsonl"), key=lambda path: int(path.stem))]
    # A kill can truncate the last line.
    return [json.loads(line) for text in texts for line in text.split("\n")[1:-1]]


def get_last_line_by_run(lines: list[Json]) -> dict[int, Json]:
    return {line["number"]: line for line in lines}


def has_result(run: Json) -> bool:
    """A run that was declared hung before hangtrap was killed also has a result."""
    return run["outcome"] not in UNFINISHED or "verdict" in run


def check_runs_counted_once(lines: list[Json], ground_truth: GroundTruthLog) -> Iterator[str]:
    runs = get_last_line_by_run(lines)
    for event, numbers in {
        "began": [entry.run for entry in ground_truth.entries],
        "has ended": [line["number"] for line in lines if line["outcome"] != "lost"],
        "has a writer": [number for number, _ in {(line["number"], line["writer"]) for line in lines}],
    }.items():
        yield from (f"run {number} {event} {count} times" for number, count in Counter(numbers).items() if count > 1)
    started = {entry.run for entry in ground_truth.entries}
    yield from (f"run {number} began, and is not in the journal" for number in started - runs.keys())
    yield from (f"run {number} never began, and has a result" for number in runs.keys() - started if has_result(runs[number]))


def check_unfinished_runs(runs: dict[int, Json], ground_truth: GroundTruthLog) -> Iterator[str]:
    last_run_by_job = {(entry.session, entry.job): entry.run for entry in ground_truth.entries}
    finished_earlier = {entry.run for entry in ground_truth.entries} - set(last_run_by_job.values())
    unfinished = [run for run in runs.values() if run["outcome"] in UNFINISHED]
    for run in unfinished:
        deviations = ground_truth.deviations_by_session[run["writer"]]
        if run["number"] in finished_earlier or not (deviations.lost if run["outcome"] == "lost" else deviations.interrupted):
            yield f"run {run['number']} is {run['outcome']} without cause"
    for writer, count in Counter(run["writer"] for run in unfinished).items():
        if count > ground_truth.jobs:
            yield f"writer {writer} has more unfinished runs than jobs"


def check_run_result(run: Json, workload: Workload, kinds: dict[str, str]) -> Iterator[str]:
    pairs = {"kind": (kinds.get(run.get("signature", ""), workload.kind) if workload.kind else None, workload.kind)}
    if run["outcome"] == "lost":
        pairs["outcome"] = ("hang", workload.outcome)
    else:
        pairs |= {key: (run.get(key), vars(workload)[key]) for key in ("outcome", "signal", "exit_code")}
        pairs |= {
            "survivors": ("survivors" in run, workload.unkillable),
            "left_behind": ("left_behind" in run, workload.leaves_processes),
        }
    yield from (
        f"run {run['number']} ({workload.name}): {key} is {actual}, not {expected}"
        for key, (actual, expected) in pairs.items()
        if actual != expected
    )


def check_report_totals(runs: dict[int, Json], report: Json) -> Iterator[str]:
    outcomes = Counter(run["outcome"] for run in runs.values())
    if report["runs"] != len(runs) or Counter(report["outcomes"]) != outcomes:
        yield f"the report has {report['runs']} runs, {report['outcomes']}, and the journal {dict(outcomes)}"
    failures = Counter((run["outcome"], run["signature"]) for run in runs.values() if "signature" in run)
    if failures != {(finding["outcome"], finding["signature"]): finding["count"] for finding in report["findings"]}:
        yield "the report's findings differ from the journal's"
    if "journal line is damaged" in json.dumps(report["gaps"]):
        yield "the report finds a damaged journal"


def check_evidence_files(
    output_directory: pathlib.Path, runs: dict[int, Json], report: Json, ground_truth: GroundTruthLog
) -> Iterator[str]:
    for path in output_directory.glob("runs/*.json"):
        try:
            json.loads(path.read_text())
        except ValueError:
            yield f"{path.name} is not valid JSON"
    for finding in report["findings"]:
        finding_runs = [
            run for run in runs.values() if (run["outcome"], run.get("signature")) == (finding["outcome"], finding["signature"])
        ]
        deviations_by_run = [(run, ground_truth.deviations_by_session[run["writer"]]) for run in finding_runs]
        if "snapshot" not in finding and any(
            ground_truth.workloads[run["number"]].has_stacks
            and not allowed.full_disk
            and not (allowed.stopped and run["outcome"] == "crash")
            for run, allowed in deviations_by_run
        ):
            yield f"no snapshot is shown for '{finding['summary']}' in runs {finding['runs']}"
        yield from (
            f"{finding[key]} is missing"
            for key in ("snapshot", "output")
            if key in finding and not (output_directory / finding[key]).exists()
        )


def check_recovery(output_directory: pathlib.Path, ground_truth: GroundTruthLog) -> Iterator[str]:
    for writer, deviations in ground_truth.deviations_by_session.items():
        session_result = output_directory / f"journal/{writer}.end.json"
        if session_result.exists() and json.loads(session_result.read_text())["stop"] == "wedged" and not deviations.interrupted:
            yield f"writer {writer} stopped as wedged, although the plan's recover command works"


def find_errors(output_directory: pathlib.Path, report: Json, ground_truth: GroundTruthLog) -> list[str]:
    lines = read_journal_lines(output_directory)
    runs = get_last_line_by_run(lines)
    kinds = {finding["signature"]: finding["kind"] for finding in report["findings"] if "kind" in finding}
    return [
        *check_runs_counted_once(lines, ground_truth),
        *check_unfinished_runs(runs, ground_truth),
        *(
            error
            for number, run in runs.items()
            if has_result(run)
            for error in check_run_result(run, ground_truth.workloads[number], kinds)
        ),
        *check_recovery(output_directory, ground_truth),
        *check_report_totals(runs, report),
        *check_evidence_files(output_directory, runs, report, ground_truth),
    ]
