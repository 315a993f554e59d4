"""Writes the completion for fish."""

from help_text import Argument, Command, run_generator

PREAMBLE = """function __hangtrap_at
    set -l words (commandline -opc)
    test "$words[2]" = "$argv"; and not contains -- -- $words
end

complete -c hangtrap -n 'not contains -- -- (commandline -opc)' -f"""


def quote_string(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def format_value_options(argument: Argument) -> list[str]:
    words = ["-F"] if argument.takes_path else ["-f"]
    if argument.value == "PID":
        words += ["-a", "'(__fish_complete_pids)'"]
    if argument.choices:
        words += ["-a", quote_string(" ".join(argument.choices))]
    return words


def format_rules(command: Command, condition: str) -> list[str]:
    specs = [["-a", child.name, "-d", quote_string(child.summary)] for child in command.subcommands]
    specs += [format_value_options(operand) for operand in command.positionals[:1]]
    for option in command.options:
        names = [f"-l {name[2:]}" if name.startswith("--") else f"-s {name[1:]}" for name in option.names]
        specs.append(names + (["-r", *format_value_options(option)] if option.value else []) + ["-d", quote_string(option.help)])
    return [" ".join(["complete -c hangtrap -n", quote_string(condition), *spec]) for spec in specs]


def format_script(program: Command) -> list[str]:
    lines = [PREAMBLE, *format_rules(program, "__hangtrap_at")]
    for command in program.subcommands:
        lines += format_rules(command, f"__hangtrap_at {command.name}")
    return lines


if __name__ == "__main__":
    run_generator(format_script)
