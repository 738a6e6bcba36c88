"""Writes the pages of the API from the signatures and docstrings in the source."""

import ast
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from itertools import pairwise
from pathlib import Path

import histowarp

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {
    "api-methods.md": ("API for methods", ["histowarp.plugin"]),
    "api-volumes.md": ("API for methods on stacks and scans", ["histowarp.plugin.volumes"]),
    "api-formats.md": ("API for formats", ["histowarp.plugin.formats"]),
    "api.md": ("API", ["histowarp", "histowarp.numerics", "histowarp.testing"]),
}
"""A name that several modules export is described on the first of their pages."""
MODULES = [module for _, modules in PAGES.values() for module in modules]
INTRODUCTION = """Generated from the signatures and docstrings. Points are (n, 2) arrays of (x, y),
images are indexed [row, column], and a whole number is a pixel's centre. The *world* of an image is
in µm where its pixel size is known, and otherwise in its full-resolution pixels."""


@cache
def body_of(module):
    base = Path(histowarp.__file__).parents[1].joinpath(*module.split("."))
    files = base.with_suffix(".py"), base / "__init__.pyi", base / "__init__.py"
    return ast.parse(next(file for file in files if file.exists()).read_text("utf-8")).body


def imports_of(module):
    return {
        alias.name: resolve_name("." * node.level + node.module, module)
        for node in body_of(module)
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
    }


def definitions(body):
    """Map each public name to its node and docstring. An assignment's is the text below it."""
    found = {}
    for node, following in pairwise([*body, ast.Pass()]):
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            found[node.name] = node, ast.get_docstring(node) or ""
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            text = following.value.value if isinstance(following, ast.Expr) else ""
            found[ast.unparse(target)] = node, text
    return {name: pair for name, pair in found.items() if name[0] != "_" or name == "__call__"}


@cache
def public(module):
    """Yield each name that a module exports, with the module that defines it."""
    own = [item for item in imports_of(module).items() if item[0] in import_module(module).__all__]
    return sorted(own, key=lambda item: item[0].lower())


def members(module, node):
    """Include what is inherited from a base class that is not public itself."""
    exported = {name for each in MODULES for name, _ in public(each)}
    found = {}
    for base in map(ast.unparse, node.bases):
        home = imports_of(module).get(base, module)
        if (
            base not in exported
            and home.startswith("histowarp")
            and base in definitions(body_of(home))
        ):
            found |= members(home, definitions(body_of(home))[base][0])
    return found | definitions(node.body)


def signature(node):
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return ast.unparse(node).partition(" = attrs.")[0].replace("'numerics.", "'")
    returns = ast.unparse(node.returns).strip("'")
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        return f"{node.name}: {returns}"
    arguments = ast.unparse(node.args).removeprefix("self").removeprefix("cls").lstrip(", ")
    return f"{node.name}({arguments}) -> {returns}"


def entry(name, module):
    node, text = definitions(body_of(module))[name]
    if not isinstance(node, ast.ClassDef):
        return [f"### {name}", f"`{signature(node)}`", text]
    bases = [base for base in map(ast.unparse, node.bases) if base not in ("ABC", "OpenRun")]
    own = members(module, node).values()
    fields = [f"`{signature(n)}`" for n, _ in own if not isinstance(n, ast.FunctionDef)]
    methods = [
        f"- `{signature(member)}`  \n  {' '.join(words.split())}"
        for member, words in own
        if isinstance(member, ast.FunctionDef) and words
    ]
    return [
        f"### {name}",
        f"A `{'`, `'.join(bases)}`. {text}" if bases else text,
        f"Fields: {', '.join(fields)}." if fields else "",
        "\n".join(methods),
    ]


def pages():
    found, homes = {}, {}
    for file, (title, modules) in PAGES.items():
        others = (f"[{other}]({name})" for name, (other, _) in PAGES.items() if name != file)
        paragraphs = [f"# {title}", INTRODUCTION, f"See also: {', '.join(others)}."]
        for module in modules:
            paragraphs.append(f"## {module}")
            links = [f"[{n}]({homes[n]}#{n.lower()})" for n, _ in public(module) if n in homes]
            paragraphs += [f"It also has {', '.join(links)}."] * bool(links)
            for name, home in public(module):
                paragraphs += [] if name in homes else entry(name, home)
                homes.setdefault(name, file)
        found[DOCS / file] = "\n\n".join(filter(None, paragraphs)) + "\n"
    return found


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
