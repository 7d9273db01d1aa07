#!/usr/bin/env python3
"""render.py DUMP-TABLES TEMPLATE OUTPUT: fills a template from the programs' tables of options.

A man page, the sample configuration or the bash completion has a line such as "@OPTIONS wirehare@",
which is replaced.
The reference page is its own template: the text between "<!-- generated: SECTION -->" and
"<!-- end -->" is replaced, and those marks stay.
"""

import json
import re
import shlex
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

# The members of a struct wh_option or wh_ctl_command_help that are not NULL.
Entry = dict[str, str]


def help_of(entry: Entry) -> str:
    text = entry.get("help", "").replace("{}", entry.get("default", "")).replace("\n", " ")
    return text and text[0].upper() + text[1:] + "."


def meaning(entry: Entry) -> str:
    return entry.get("description") or help_of(entry)


def meaning_and_default(entry: Entry) -> str:
    return meaning(entry) + (f" Default: {entry['default']}." if "default" in entry else "")


def option_usage(entry: Entry) -> str:
    usage = ", ".join(entry[part] for part in ("alias", "name") if part in entry)
    return f"{usage} {entry.get('value', '')}".strip()


def key_usage(entry: Entry) -> str:
    return f"{entry['key']} = {entry.get('key_value') or entry.get('value', 'true')}"


def roff_item(heading: str, *texts: str) -> str:
    """The heading is bold, with its placeholders in italics. `code` in the texts is bold."""
    heading = re.sub(r"(?<![\w-])[A-Z][A-Z_]*", r"\\fI\g<0>\\fB", " ".join(heading.split()))
    text = re.sub(r"`(.*?)`", r"\\fB\1\\fR", " ".join(filter(None, texts)))
    return f".TP\n\\fB{heading}\\fR\n{text}".replace("-", r"\-")


def roff_option(entry: Entry) -> str:
    """What a key's description adds to the line of help is in wirehare.conf(5)."""
    details = "" if "key" in entry else entry.get("description", "")
    return roff_item(option_usage(entry), help_of(entry), details)


def roff_key(entry: Entry) -> str:
    return roff_item(key_usage(entry), meaning_and_default(entry))


def roff_command(entry: Entry) -> str:
    columns = ", ".join(entry.get("columns", "").split())
    return roff_item(entry["usage"], help_of(entry), entry.get("details", ""),
                     columns and f"The columns are {columns}.")


def sample_key(entry: Entry) -> str:
    """The example, or else the one value that the key has, or else the default."""
    is_fixed = "key_value" in entry or "value" not in entry
    example = entry.get("example") or (key_usage(entry) if is_fixed else entry["default"])
    lines = example if " = " in example else f"{entry['key']} = {example}"
    text = textwrap.fill(meaning_and_default(entry).replace("`", '"'), 98, break_on_hyphens=False)
    return (textwrap.indent(text, "# ") + "\n"
            + textwrap.indent(lines, "" if entry["is_set_in_sample"] else "# ") + "\n")


def markdown_row(entry: Entry) -> str:
    cells = [f"`{key_usage(entry)}`" if "key" in entry else "",
             f"`{option_usage(entry)}`" if "name" in entry else "",
             entry.get("default", ""), meaning(entry)]
    return "| " + " | ".join(cells) + " |\n"


def bash_table(name: str, values: dict[str, str]) -> str:
    rows = "".join(f"    [{key}]={shlex.quote(value)}\n" for key, value in values.items())
    return f"  local -A {name}=(\n{rows}  )"


def bash_tables(commands: list[Entry], options: list[Entry]) -> str:
    """For each command its placeholders, columns and options, and for each option its value."""
    arguments, columns = {}, {}
    for entry in commands:
        if "usage" in entry:
            names, _, rest = entry["usage"].replace(", ", ",").partition(" ")
            rest = re.sub(r"\[-.*?\]|\| .*|--\S+ ?[A-Z]*", "", rest)
            for name in names.split(","):
                arguments[name] = " ".join(re.findall(r"[A-Z_]+", rest))
                columns[name] = " ".join(entry.get("columns", "").split())
    taken = {name: " ".join(option["name"] for option in options if name in option["commands"])
             for name in arguments}
    common = " ".join(option["name"] for option in options if not option["commands"])
    values = {option[part]: option["value"] for option in options for part in ("name", "alias")
              if part in option and "value" in option}
    return "\n".join([bash_table("arguments", arguments), bash_table("values", values),
                      bash_table("columns", {key: text for key, text in columns.items() if text}),
                      bash_table("options", {key: text for key, text in taken.items() if text}),
                      f"  local common={shlex.quote(common)}"])


def sections(entries: list[Entry]) -> dict[str, list[Entry]]:
    grouped: dict[str, list[Entry]] = {}
    for entry in entries:
        if "section" in entry:
            members = grouped[entry["section"]] = []
        else:
            members.append(entry)
    return grouped


def with_headings(grouped: dict[str, list[Entry]], heading: str,
                  render: Callable[[Entry], str]) -> str:
    return "\n".join(line for title, entries in grouped.items() if entries
                     for line in [heading.format(title), *map(render, entries)]).rstrip()


def main(dumper: str, template: str, output: str) -> None:
    tables = json.loads(subprocess.check_output([Path(dumper).absolute()]))
    broker = sections(tables["wirehare"])
    keys = {title: [entry for entry in entries if "key" in entry]
            for title, entries in broker.items()}
    parts = {
        "COMPLETIONS": bash_tables(tables["commands"], tables.pop("completions")),
        "COMMANDS": with_headings(sections(tables.pop("commands")), ".SS {}", roff_command),
        "KEYS": with_headings(keys, ".SS {}", roff_key),
        "SAMPLE": with_headings(keys, "## {}\n", sample_key),
    }
    for program, entries in tables.items():
        parts[f"OPTIONS {program}"] = "\n".join(roff_option(e) for e in entries if "name" in e)

    def table(mark: re.Match[str]) -> str:
        rows = "".join(map(markdown_row, broker[mark[2]]))
        return f"{mark[1]}\n| Key | Option | Default | Meaning |\n|---|---|---|---|\n{rows}\n"

    text = Path(template).read_text(encoding="utf-8")
    text = re.sub(r"(?m)^@(.*)@$", lambda mark: parts[mark[1]], text)
    text = re.sub(r"(?s)(<!-- generated: (.*?) -->\n).*?(?=<!-- end -->)", table, text)
    Path(output).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
