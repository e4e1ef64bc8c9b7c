"""Small cohorts cut from the real tables."""

import csv


def small_table(source, path, keep, break_test_rows=False, splits=True):
    rows = [row for row in csv.DictReader(source.read_text().splitlines()) if keep(row)]
    for row in rows:
        folder = source.parent / ("gone" if break_test_rows and row["split"] == "test" else "")
        row.update({column: folder / row[column] for column in ("image", "mask") if row.get(column)})
        if not splits:
            del row["split"]
    with path.open("w") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def visible_files(folder):
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(name for name in names if not name.startswith("."))
