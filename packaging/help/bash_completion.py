"""Writes the completion for bash. It needs nothing of the bash-completion package."""

from help_text import Argument, Command, run_generator

PREAMBLE = r"""_hangtrap_words() {
  mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$*" -- "$word")
}

_hangtrap_paths() {
  compopt -o filenames 2>/dev/null
  mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$1" -- "$word")
}

_hangtrap_pids() {
  local processes=(/proc/[0-9]*)
  _hangtrap_words "${processes[@]#/proc/}"
}

_hangtrap() {
  local word=$2 before=$3 at
  COMPREPLY=()
  [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}
  for ((at = 2; at < COMP_CWORD; ++at)); do
    [[ ${COMP_WORDS[at]} == -- ]] || continue
    if ((at + 1 == COMP_CWORD)); then _hangtrap_paths -c; else _hangtrap_paths -f; fi
    return
  done"""


def format_action(argument: Argument) -> str:
    steps = [f"_hangtrap_words {' '.join(argument.choices)}"] if argument.choices else []
    if argument.value == "PID":
        steps.append("_hangtrap_pids")
    if argument.takes_path:
        steps.append("_hangtrap_paths " + ("-d" if argument.names and argument.value == "DIR" else "-f"))
    return "; ".join(steps) or ":"


def format_option_names(command: Command) -> str:
    return " ".join(name for option in command.options for name in option.names)


def format_script(program: Command) -> list[str]:
    subcommands = " ".join(command.name for command in program.subcommands)
    lines = [PREAMBLE, "  if ((COMP_CWORD == 1)); then", f"    _hangtrap_words {subcommands} {format_option_names(program)}"]
    lines += ["    return", "  fi", '  case "${COMP_WORDS[1]} $before $word" in']
    for command in program.subcommands:
        for option in command.options:
            if option.value:
                patterns = " | ".join(f"'{command.name} {name} '*" for name in option.names)
                lines.append(f"    {patterns}) {format_action(option)} ;;")
        operand = format_action(command.positionals[0]) if command.positionals else ":"
        lines.append(
            f"    '{command.name} '*) if [[ $word == -* ]]; then _hangtrap_words {format_option_names(command)}; "
            f"else {operand}; fi ;;"
        )
    return lines + ["  esac", "}", "", "complete -F _hangtrap hangtrap"]


if __name__ == "__main__":
    run_generator(format_script)
