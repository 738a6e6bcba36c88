"""Writes docs/components.md from the built-ins' own fields."""

from pathlib import Path

from histowarp import Registry
from histowarp.composition import catalogue

PAGE = Path(__file__).parents[2] / "docs" / "components.md"


def page():
    built_in = Registry([e for e in Registry.installed().entries if e.distribution == "histowarp"])
    lines = [
        "# Components",
        "",
        "Generated from the components' own fields, as `histowarp plugins` is.",
    ]
    for kind, entries in catalogue.by_kind(built_in).items():
        lines += ["", f"## {kind.capitalize()}s"]
        for entry in entries:
            lines += ["", f"### {entry.name}", "", catalogue.description(entry)]
            if rows := catalogue.option_table(entry):
                lines += ["", "| option | default | takes | meaning |", "| --- | --- | --- | --- |"]
                lines += [
                    "| `{option}` | `{default}` | {takes} | {meaning} |".format(**row)
                    for row in rows
                ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
