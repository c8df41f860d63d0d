"""A model as one SQL expression. Importing this needs the `sql` extra."""

from treejit.export.sql.outputs import model_sql
from treejit.export.sql.syntax import all_of, call, case, product, total
from treejit.export.sql.writer import SqlWriter

__all__ = ["SqlWriter", "all_of", "call", "case", "model_sql", "product", "total"]
