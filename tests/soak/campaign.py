"""One campaign of the soak test: its sessions, the faults injected into them, and the checks after each session."""

import json
import random
import shutil
import signal
from collections import Counter

import audit
import fault_triggers
import injected_faults
import leak_checks
import resource_growth
from campaign_fixture import CampaignFixture, CheckFailure, Command
from fault_triggers import FaultTrigger
from ground_truth_log import AllowedDeviations
from injected_faults import InjectedFault

CONFIGURATION_COUNT = 2
SUPERVISOR_EXIT_TIMEOUT = 30.0
FaultInjection = tuple[FaultTrigger, InjectedFault]


def require_no_errors(errors: list[str]) -> None:
    if errors:
        raise CheckFailure("\n  ".join(errors[:20]))


def draw_injections(rng: random.Random) -> list[FaultInjection]:
    """Returns the fault injections for one session; the last one ends the session."""
    common_triggers: list[FaultTrigger] = [
        fault_triggers.wait_for_startup,
        fault_triggers.wait_for_random_run,
        fault_triggers.wait_for_rare_workload,
        fault_triggers.wait_for_evidence_write,
    ]
    injections = [
        (rng.choice(common_triggers), rng.choice(group))
        for group in (injected_faults.TRANSIENT_FAULTS, injected_faults.DISK_FULL_FAULTS)
        if rng.random() < 0.3
    ]
    if rng.random() < 0.15:
        return [*injections, (fault_triggers.wait_for_report_write, rng.choice(injected_faults.KILL_FAULTS))]
    return [*injections, (rng.choice(common_triggers), rng.choice(injected_faults.TERMINATING_FAULTS))]


class Campaign:
    def __init__(self, fixture: CampaignFixture, rng: random.Random, event_counts: Counter[str]) -> None:
        self.fixture = fixture
        self.rng = rng
        self.event_counts = event_counts

    def count_results(self) -> int:
        return sum(
            map(audit.has_result, audit.get_last_line_by_run(audit.read_journal_lines(self.fixture.output_directory)).values())
        )

    def start_session(self, runs: int) -> Command:
        fixture = self.fixture
        self.event_counts["sessions"] += 1
        if (fixture.output_directory / "campaign.json").exists():
            return fixture.start_command("resume", fixture.output_directory, "--runs", runs // CONFIGURATION_COUNT)
        # hangtrap was killed before it wrote campaign.json. The audit detects it if a run had started.
        shutil.rmtree(fixture.output_directory, ignore_errors=True)
        return fixture.start_command("run", "plan.toml", "--out", fixture.output_directory, "--runs", runs // CONFIGURATION_COUNT)

    def finish_session(self, session: Command, deviations: AllowedDeviations, was_supervisor_killed: bool = False) -> None:
        fixture = self.fixture
        status = fixture.wait_for_exit(session).process.returncode
        for journal in fixture.output_directory.glob("journal/*.jsonl"):
            fixture.ground_truth.deviations_by_session.setdefault(int(journal.stem), deviations)
        last_error_line = "".join(session.err.splitlines()[-1:])
        # SIGTERM and SIGINT have their default action only before the first run.
        has_started = any(entry.session == int(session.files.name) for entry in fixture.ground_truth.read_new_entries())
        if not (
            status in (0, 1)
            or (status == -signal.SIGKILL and deviations.lost)
            or (status in (-signal.SIGTERM, -signal.SIGINT) and deviations.interrupted and not has_started)
            or (status == 2 and deviations.interrupted and not has_started and "setup command was interrupted" in last_error_line)
            or (status == 2 and deviations.full_disk and "No space left" in last_error_line)
            or (status == 2 and was_supervisor_killed and "keeper was killed" in last_error_line)
        ):
            raise CheckFailure(str(session))

    def check_state(self) -> audit.Json:
        fixture = self.fixture
        require_no_errors(leak_checks.check_leaked_processes(fixture, SUPERVISOR_EXIT_TIMEOUT))
        fixture.ground_truth.read_new_entries()
        if not (fixture.output_directory / "campaign.json").exists():
            require_no_errors([f"run {entry.run} began, and there is no campaign" for entry in fixture.ground_truth.entries])
            return {}
        report: audit.Json = json.loads(fixture.get_output("report", fixture.output_directory, "--json"))
        require_no_errors(
            audit.find_errors(fixture.output_directory, report, fixture.ground_truth) + leak_checks.check_leaked_files(fixture)
        )
        return report

    def run_session_without_faults(
        self, runs: int, first_measured_run: int
    ) -> tuple[resource_growth.ResourceUsage, resource_growth.ResourceUsage]:
        """Runs the first session, which is long and has no injected faults. Returns its early and late resource usage."""
        fixture = self.fixture
        session = self.start_session(runs + 1_000_000)
        measurements = []
        for target_run_count in (first_measured_run, runs):
            fixture.wait_until(lambda: session.has_ended or len(fixture.ground_truth.entries) >= target_run_count, "the next run")
            measurements.append(resource_growth.measure_usage(fixture, session))
        session.process.terminate()
        self.finish_session(session, AllowedDeviations(interrupted=True))
        self.check_state()
        return measurements[0], measurements[1]

    def run_session(self, runs: int, injections: list[FaultInjection]) -> None:
        # A session draws a timing-dependent count of random numbers, which must not affect the next session.
        rng = random.Random(self.rng.random())
        session = self.start_session(runs)
        deviations = AllowedDeviations()
        for trigger, fault in injections:
            trigger(self.fixture, session, rng)
            deviations.interrupted |= trigger is fault_triggers.wait_for_report_write
            if not session.has_ended:
                self.event_counts.update([trigger.__name__.replace("wait_for", "at"), fault.__name__])
                fault(self.fixture, session, rng, deviations)
        self.finish_session(session, deviations, any(fault is injected_faults.kill_supervisor for _, fault in injections))

    def run_sessions_with_faults(self, runs: int) -> None:
        while self.count_results() < runs:
            self.run_session(runs, draw_injections(self.rng))
            # Without the check, resume starts immediately, while the supervisors are still terminating their runs.
            if self.rng.random() < 0.7 or not (self.fixture.output_directory / "campaign.json").exists():
                self.check_state()

    def finish_campaign(self, runs: int) -> audit.Json:
        fixture = self.fixture
        self.run_session(runs, [])
        report = self.check_state()
        if self.count_results() != runs or report["stop"] != "done":
            raise CheckFailure(f"{self.count_results()} runs of {runs} have a result, and it stopped as {report['stop']}")
        fixture.get_output("bundle", fixture.output_directory)
        bundled = json.loads(
            fixture.get_output(
                "report", fixture.output_directory / "bundle.zip", "--json", "--out", fixture.path.parent / "unbundled"
            )
        )
        if bundled["outcomes"] != report["outcomes"]:
            raise CheckFailure(f"the bundle has {bundled['outcomes']}, and the output directory {report['outcomes']}")
        return report
