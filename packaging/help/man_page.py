"""Writes the man page."""

import sys
from pathlib import Path

from help_text import Argument, Command, run_generator, get_output


def escape_roff(text: str) -> str:
    for plain, roff in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("^", r"\(ha"), ("~", r"\(ti")):
        text = text.replace(plain, roff)
    return r"\&" + text if text.startswith(".") else text


def format_entry(argument: Argument) -> list[str]:
    names = ", ".join(rf"\fB{escape_roff(name)}\fR" for name in argument.names)
    value = rf"\fI{escape_roff(argument.value)}\fR" if argument.value else ""
    return [".TP", f"{names} {value}".strip(), escape_roff(argument.help)]


def format_footer(command: Command) -> list[str]:
    return [".PP", ".EX", *map(escape_roff, command.footer), ".EE"] if command.footer else []


def format_page(program: Command) -> list[str]:
    version = get_output(Path(sys.argv[1]), "--version").strip()
    lines = [f'.TH HANGTRAP 1 "" "{version}" "User Commands"', ".nh", ".ad l"]
    lines += [".SH NAME", rf"hangtrap \- {escape_roff(program.summary.rstrip('.'))}"]
    lines += [".SH SYNOPSIS", escape_roff(program.usage), *format_footer(program), ".SH OPTIONS"]
    for option in program.options:
        lines += format_entry(option)
    lines.append(".SH COMMANDS")
    for command in program.subcommands:
        lines += [f".SS {escape_roff(command.usage)}", escape_roff(command.summary) + "."]
        for argument in command.positionals + command.options:
            if argument not in program.options:
                lines += format_entry(argument)
        lines += format_footer(command)
    return lines + [
        ".SH SEE ALSO",
        r"The manual is in \fIshare/doc/hangtrap/docs/\fR below the prefix of the installation.",
        r"\fIcommands.md\fR there has the outcomes and the exit status.",
    ]


if __name__ == "__main__":
    run_generator(format_page)
