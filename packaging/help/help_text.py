"""Reads hangtrap's subcommands and options from its --help."""

import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable


@dataclass
class Argument:
    """An option has names; a positional has none. A flag has no value."""

    names: list[str]
    value: str
    help: str
    choices: list[str]

    @property
    def takes_path(self) -> bool:
        return self.value in ("FILE", "DIR", "HOSTS") or (not self.names and self.value != "PID")


@dataclass
class Command:
    name: str
    summary: str
    usage: str
    options: list[Argument] = field(default_factory=list)
    positionals: list[Argument] = field(default_factory=list)
    subcommands: list["Command"] = field(default_factory=list)
    footer: list[str] = field(default_factory=list)


def get_output(program: Path, *words: str) -> str:
    return subprocess.run([program, *words], check=True, stdout=subprocess.PIPE, text=True, timeout=60).stdout


def parse_rows(lines: list[str]) -> list[tuple[list[str], str]]:
    """Returns the words of each row's left column and the text of its right one, which may start or continue on the next line."""
    rows: list[tuple[list[str], str]] = []
    for line in lines:
        if line.startswith("   "):
            rows[-1] = (rows[-1][0], f"{rows[-1][1]} {line.strip()}".strip())
        else:
            # A left column of maximum width is followed by a single space.
            left, right = re.fullmatch(r"  (\S+(?: \S+)*?)(?:  +| (?<=^.{30})(?=[A-Z]?[a-z ])|$)(.*)", line).groups()
            rows.append((left.split(), right))
    return rows


def parse_choices(value: str, help_text: str) -> list[str]:
    listed = re.search(r": ((?:[\w-]+, )*[\w-]+ or [\w-]+)(?: \(|$)", help_text)
    return re.split(", | or ", listed[1]) if listed and value else []


def read_command(program: Path, *path: str) -> Command:
    heading, *blocks = get_output(program, *path, "--help").strip().split("\n\n")
    summary, usage = heading.split("\nUsage: ")
    command = Command(path[-1] if path else "hangtrap", " ".join(summary.split()), usage)
    for block in blocks:
        title, *lines = block.strip("\n").splitlines()
        if title == "Subcommands:":
            command.subcommands = [read_command(program, *path, words[0]) for words, _ in parse_rows(lines)]
        elif title == "Positionals:":
            scenarios = sorted(file.stem for file in program.parent.glob("scenarios/*.json"))
            for (value, *_), text in parse_rows(lines):
                command.positionals.append(Argument([], value, text, scenarios if value == "SCENARIO" else []))
        elif lines and lines[0].startswith("  -"):
            for (names, *rest), text in parse_rows(lines):
                value = rest[0] if rest else ""
                command.options.append(Argument(names.split(","), value, text, parse_choices(value, text)))
        else:
            command.footer += [title, *lines]
    if not command.options or not (path or command.subcommands):
        sys.exit(f"Cannot parse the --help output of {command.name}.")
    return command


def run_generator(format_lines: Callable[[Command], list[str]]) -> None:
    """The main function of a generator, whose arguments are the program and the file to write."""
    program, output = map(Path, sys.argv[1:])
    output.write_text("\n".join(format_lines(read_command(program))) + "\n")
