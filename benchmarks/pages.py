"""A benchmark's place in the docs, between `<!-- NAME -->` and `<!-- /NAME -->`."""

import re


def write(folder, name, tables):
    """Put the tables in their place, in whichever page of the folder has it."""
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    place = re.compile(f"{re.escape(opening)}.*?{re.escape(closing)}", re.DOTALL)
    for page in folder.glob("*.md"):
        text, found = place.subn(
            lambda _: f"{opening}\n{tables.strip()}\n{closing}", page.read_text("utf-8")
        )
        if found:
            page.write_text(text, "utf-8")
            return
    raise LookupError(f"No page of {folder} has {opening} and {closing}. Add them, and --redraw.")
