"""Scrapling's adaptive selectors on the cases of the `selectors` benchmark. Only its parser is used.

Each line of stdin is a case. The answer has "right", "wrong" or "none" for each broken selector. Scrapling remembers
the first element that a selector meant, and is right if it finds any of them, or an element with the same value.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from scrapling.parser import Selector

MARK = "data-truth"


def parse(html: str, database: Path) -> tuple[Selector, dict[str, list[Any]]]:
    """The page without its marks, and the elements that had each."""
    storage = {"storage_file": str(database), "url": "https://example.com/"}
    page = Selector(html, adaptive=True, storage_args=storage)
    marked: dict[str, list[Any]] = {}
    for found in page.xpath(f"//*[@{MARK}]"):
        for name in found._root.attrib.pop(MARK).split():
            marked.setdefault(name, []).append(found._root)
    return page, marked


def value(element: Any) -> tuple[str, str | None, str | None]:
    return "".join("".join(element.itertext()).split()), element.get("href"), element.get("src")


def judge(case: dict[str, Any], database: Path) -> list[str]:
    before, meant = parse(case["before"], database)
    after, truth = parse(case["after"], database)
    _, unchanged = parse(case["unchanged"], database)
    verdicts = []
    for name in case["broken"]:
        found = []
        if name in meant:
            before.save(meant[name][0], name)
            found = list(after.css("no-such-element", identifier=name, adaptive=True))
        if not found:
            verdicts.append("none")
        elif value(found[0]._root) in map(value, truth.get(name, []) + unchanged.get(name, [])):
            verdicts.append("right")
        else:
            verdicts.append("wrong")
    return verdicts


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for line in sys.stdin:
            print(json.dumps(judge(json.loads(line), Path(folder) / "elements.db")), flush=True)


if __name__ == "__main__":
    main()
