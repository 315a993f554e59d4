"""Writes the completion for zsh."""

import re
from shlex import quote

from help_text import Argument, Command, run_generator


def escape_spec(text: str) -> str:
    return re.sub(r"([][:\\])", r"\\\1", text)


def format_action(argument: Argument) -> str:
    choices = " ".join(argument.choices)
    if argument.takes_path and choices:
        return f"{{compadd {choices}; _files}}"
    if argument.takes_path:
        return "_files -/" if argument.names and argument.value == "DIR" else "_files"
    if argument.value == "PID":
        return "_pids"
    return f"({choices})" if choices else " "


def format_option_specs(command: Command) -> list[str]:
    specs = []
    for option in command.options:
        value = f":{escape_spec(option.value)}:{format_action(option)}" if option.value else ""
        for name in option.names:
            separator = "=" if value and name.startswith("--") else ""
            specs.append(f"*{name}{separator}[{escape_spec(option.help)}]{value}")
    return specs


def format_arguments_call(specs: list[str]) -> str:
    return " \\\n      ".join(["_arguments", *map(quote, specs)])


def format_script(program: Command) -> list[str]:
    described = " ".join(quote(f"{command.name}:{command.summary}") for command in program.subcommands)
    lines = ["#compdef hangtrap", "", "if ((CURRENT == 2)); then", f"  local -a subcommands=({described})"]
    lines += ["  " + format_arguments_call(format_option_specs(program) + [":subcommand:{_describe subcommand subcommands}"])]
    lines += ["  return", "fi", "", "local skipped=${words[(i)--]}", "if ((skipped < CURRENT)); then"]
    lines += ["  shift skipped words", "  ((CURRENT -= skipped))", "  _normal", "  return", "fi", ""]
    lines += ["shift words", "((CURRENT--))", "case $words[1] in"]
    for command in program.subcommands:
        operands = [
            f"{'*' if f'{operand.value}...' in command.usage else ''}:{operand.value}:{format_action(operand)}"
            for operand in command.positionals
        ]
        lines += [f"  {command.name})", f"    {format_arguments_call(format_option_specs(command) + operands)} ;;"]
    return lines + ["esac"]


if __name__ == "__main__":
    run_generator(format_script)
