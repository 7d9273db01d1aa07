"""The manual: its links resolve, and its programs work."""

import re
import sys

from checks import equal, holds
from fixture import LOCAL, SOURCE
from harness import case

FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """The anchors that GitHub makes from the page's headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)}


def links(page):
    """The file and the anchor of each relative link."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@case
def links_resolve_and_the_readme_lists_every_page(t):
    pages = set(SOURCE.glob("docs/**/*.md"))
    broken = [f"{page.relative_to(SOURCE)}: {target.name}#{anchor}"
              for page in sorted(pages | set(SOURCE.glob("*.md"))) for target, anchor in links(page)
              if not target.exists() or anchor and anchor not in anchors(target)]
    holds(not broken, "no broken link", broken)
    equal(pages - {target for target, _ in links(SOURCE / "README.md")}, set())


@case
def pages_that_the_source_names_exist(t):
    folders = ".ci control dataplane debian docs/man drivers perf tests".split()
    files = [*SOURCE.iterdir(), *(file for name in folders for file in (SOURCE / name).rglob("*"))]
    named = {(str(file.relative_to(SOURCE)), path)
             for file in files if file.is_file() and file.suffix != ".pyc"
             for path in re.findall(r"(?<![\w/.-])docs/[\w/-]*\.md", file.read_text("latin-1"))}
    equal({(file, path) for file, path in named if not (SOURCE / path).exists()}, set())


@case
def first_program_prints_what_its_page_says(t):
    blocks = dict(FENCED.findall((SOURCE / "docs/guide/first-program.md").read_text()))
    broker = t.serve("sockets", "--data-dir", t.scratch_path("data"))
    equal(LOCAL.run(sys.executable, "-c", blocks["python"], broker.uri()), blocks["text"])
    command, *rows = blocks["console"].splitlines()
    equal(broker.ctl(*command.split()[2:]).split(), " ".join(rows).split())


@case(page=["streams", "message-groups", "deduplication"])
def example_prints_what_its_page_says(t, page):
    (_, program), (_, output), *_ = FENCED.findall((SOURCE / f"docs/guide/{page}.md").read_text())
    broker = t.serve("sockets", "--data-dir", t.scratch_path("data"))
    equal(LOCAL.run(sys.executable, "-c", program, broker.uri()), output)
