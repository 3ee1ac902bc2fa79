"""Every link in the manual, and every page that the source names, leads somewhere."""

import re
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [*ROOT.glob("*.md"), *sorted(DOCS.rglob("*.md")), ROOT / "fixtures/README.md"]
SOURCE_FOLDERS = [
    "api",
    "benches",
    "bindings",
    "crates",
    "deploy",
    "examples",
    "scripts",
    "src",
    "tests",
]
# Others' packages, what is built, and profiles, which cite the providers' own docs.
NOT_OURS = {"node_modules", "target", "dist", "native", "__pycache__", "profiles", "kept"}


@cache
def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


@cache
def anchors(page):
    """As GitHub makes them: a heading that comes again gets a number."""
    found = set()
    for heading in re.findall(r"^#+ (.+)", prose(page), re.MULTILINE):
        text = re.sub(r"\]\(.*?\)", "", heading).lower()
        slug = re.sub(r"[^\w -]", "", text).replace(" ", "-")
        numbered = (f"{slug}-{n}" if n else slug for n in range(len(found) + 1))
        found.add(next(it for it in numbered if it not in found))
    return found


def links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def resolves(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


def source_files(folder):
    for path in folder.iterdir():
        if path.name in NOT_OURS or path.name.startswith("."):
            continue
        if path.is_dir():
            yield from source_files(path)
        elif path.suffix != ".so":
            yield path


def test_every_link_and_anchor_resolves():
    found = [(page, *link) for page in PAGES for link in links(page)]
    assert found
    assert [
        f"{page}: {to}#{anchor}" for page, to, anchor in found if not resolves(to, anchor)
    ] == []


def test_every_page_that_the_source_names_exists():
    named = [
        (file, ROOT / page, anchor)
        for folder in SOURCE_FOLDERS
        for file in source_files(ROOT / folder)
        for page, anchor in re.findall(
            r"(?:(?<=\.\./)|(?<![\w/]))(docs/[\w/-]+\.md)(?:#([\w-]+))?",
            file.read_text(errors="replace"),
        )
    ]
    assert named
    assert [
        f"{file}: {to}#{anchor}" for file, to, anchor in named if not resolves(to, anchor)
    ] == []


def test_the_index_lists_every_page():
    listed = {page for page, _ in links(DOCS / "README.md")}
    assert set(DOCS.rglob("*.md")) - listed == {DOCS / "README.md"}
