"""What a `dataset` step has stored, as records."""

from ml.datasets.stored import read_rows
from ml.recipes.ranking.rows import SPLITS, Rows


def stored_rows(folder, split):
    if (folder / "rows.parquet").exists():
        return list(read_rows(folder, split))
    rows = Rows(folder)
    tables = rows.tables(rows.splits == SPLITS.index(split))
    return [record for _, table in tables for record in table.to_pylist()]
