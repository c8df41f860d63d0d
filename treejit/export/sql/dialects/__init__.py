"""What differs between engines: a module for each, which overrides `base.Dialect` where the engine needs it."""

from treejit.data.tables import listed
from treejit.export.sql.dialects.base import Dialect
from treejit.export.sql.dialects.bigquery import BigQuery
from treejit.export.sql.dialects.duckdb import DuckDB
from treejit.export.sql.dialects.mysql import MySQL
from treejit.export.sql.dialects.postgres import Postgres
from treejit.export.sql.dialects.snowflake import Snowflake
from treejit.export.sql.dialects.spark import Spark
from treejit.export.sql.dialects.sqlite import SQLite
from treejit.export.sql.dialects.tsql import TSQL

DIALECTS = {kind.name: kind for kind in (DuckDB, SQLite, Postgres, MySQL, Spark, Snowflake, BigQuery, TSQL)}
OTHER_NAMES = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "sqlserver": "tsql"}


def dialect_named(name: str) -> Dialect:
    key = str(name).lower()
    key = OTHER_NAMES.get(key, key)
    if key not in DIALECTS:
        raise ValueError(f"dialect must be one of {listed(list(DIALECTS))}, not {name!r}. For others, use to_onnx.")
    return DIALECTS[key]()
