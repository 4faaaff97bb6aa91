"""Markdown tables from results of the form {title: {row: {column: value}}}."""


def table(results):
    tables = []
    for title, rows in results.items():
        columns = list(next(iter(rows.values())))
        lines = [[title, *columns], ["---"] * (len(columns) + 1)]
        lines += [[name, *map(_cell, row.values())] for name, row in rows.items()]
        tables.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    return "\n\n".join(tables)


def _cell(value):
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
