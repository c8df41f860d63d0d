"""Runs SQL expressions over a DataFrame's rows in real engines. Those that need a server are skipped without one."""

import os
import sqlite3
import tempfile
import weakref
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pytest

ZONE = "Asia/Kathmandu"  # The session's. No answer may depend on it.


def setting(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set; .ci/run sets it")
    return os.environ[variable]


class Database:
    """`Database(dialect)` gives that engine's subclass. Types go by a dtype's kind, but for the last three."""

    types = {  # noqa: RUF012
        "f": "DOUBLE PRECISION",
        "i": "BIGINT",
        "u": "NUMERIC(20)",
        "b": "BOOLEAN",
        "m": "INTERVAL",
        "M": "TIMESTAMP",
        "float32": "REAL",
        "zoned": "TIMESTAMPTZ",
        "text": "TEXT",
    }
    quote = '"'
    mark = "?"
    has_nan = True

    def __new__(cls, dialect):
        return super().__new__(ENGINES[dialect])

    def __init__(self, dialect):
        self.dialect = dialect
        self.connect()

    def close(self):
        self.connection.close()

    def rows(self, query):
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(query)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else None

    def storable(self, X):
        """The rows that the engine can hold."""
        return X

    def sql_type(self, column):
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            return self.types["zoned"]
        if column.dtype == np.float32:
            return self.types["float32"]
        return self.types.get(column.dtype.kind, self.types["text"])

    def cell(self, value, row):
        if isinstance(value, pd.Timestamp):
            return value.isoformat()
        if isinstance(value, pd.Timedelta):
            return value.to_pytimedelta()
        return str(value) if isinstance(value, pd.Interval) else value

    def load(self, X, types=None):
        """Each row goes in twice: the first copy has NULL for a missing float, and the second NaN."""
        types = types or {}
        columns = {"row_id": "INTEGER"}
        cells = [range(2 * len(X))]
        for name in X:
            quoted = self.quote + str(name).replace(self.quote, 2 * self.quote) + self.quote
            columns[quoted] = types.get(name, self.sql_type(X[name]))
            with_null = [
                None if pd.isna(value) else self.cell(value, row) for row, value in enumerate(X[name].tolist())
            ]
            takes_nan = self.has_nan and X[name].dtype.kind == "f" and name not in types
            cells.append(with_null + ["NaN" if value is None and takes_nan else value for value in with_null])
        self.store(columns, list(zip(*cells, strict=True)))

    def store(self, columns, rows):
        self.rows("DROP TABLE IF EXISTS treejit_rows")
        self.rows(f"CREATE TEMPORARY TABLE treejit_rows ({', '.join(map(' '.join, columns.items()))})")
        self.insert(rows)

    def insert(self, rows):
        with closing(self.connection.cursor()) as cursor:
            cursor.executemany(f"INSERT INTO treejit_rows VALUES ({', '.join([self.mark] * len(rows[0]))})", rows)

    def select(self, *expressions):
        """A list of values for each column of the result."""
        rows = sorted(self.rows(f"SELECT row_id, {', '.join(expressions)} FROM treejit_rows"))
        columns = list(zip(*rows, strict=True))[1:]
        half = len(rows) // 2
        assert [column[:half] for column in columns] == [column[half:] for column in columns]
        return [list(column[:half]) for column in columns]

    def run(self, expression):
        return self.select(expression)[0]


class DuckDB(Database):
    def connect(self):
        options = {"threads": 1, "autoinstall_known_extensions": False}
        self.connection = pytest.importorskip("duckdb").connect(config=options)
        self.rows(f"SET TimeZone = '{ZONE}'")

    def rows(self, query):
        return self.connection.execute(query).fetchall()  # A cursor would be another connection.

    def insert(self, rows):
        """Far quicker than a statement for each row."""
        texts = pd.DataFrame([[None if v is None else self.as_text(v) for v in row] for row in rows], dtype=object)
        self.connection.from_df(texts).insert_into("treejit_rows")

    def as_text(self, value):
        return f"{value.total_seconds()} seconds" if hasattr(value, "total_seconds") else str(value)


class SQLite(Database):
    has_nan = False

    def connect(self):
        self.connection = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self.connection.close)  # From Python 3.13, one that is left open warns.

    def cell(self, value, row):
        if isinstance(value, pd.Timestamp):  # The spellings that SQLite's date functions read.
            return value.isoformat(" T"[row % 2]).removesuffix(" 00:00:00")
        return super().cell(value, row)


class Postgres(Database):
    mark = "%s"

    def connect(self):
        server = setting("TREEJIT_TEST_POSTGRES")
        self.connection = pytest.importorskip("psycopg").connect(server, autocommit=True)
        self.rows("SET jit = off")
        self.rows(f"SET TimeZone = '{ZONE}'")


class MySQL(Database):
    """Text has the server's usual collation, which ignores case, accents and trailing spaces."""

    types = Database.types | {
        "m": "TIME(6)",
        "M": "DATETIME(6)",
        "float32": "FLOAT",
        "zoned": "TIMESTAMP(6) NULL",
        "text": "TEXT CHARACTER SET utf8mb4",
    }
    quote = "`"
    mark = "%s"
    has_nan = False

    def connect(self):
        socket = setting("TREEJIT_TEST_MYSQL")
        import pymysql

        self.connection = pymysql.connect(unix_socket=socket, user="root", database="treejit", autocommit=True)
        self.rows("SET time_zone = '+05:45'")

    def storable(self, X):
        return X[~X.isin([np.inf, -np.inf]).any(axis=1)]

    def cell(self, value, row):
        if isinstance(value, pd.Timestamp) and value.tz is not None:
            value = value.tz_convert(ZONE).tz_localize(None)
        return super().cell(value, row)


@cache
def spark_session():
    """One for the process, which ends with it."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.sql import SparkSession

    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": ZONE,
        "spark.sql.warehouse.dir": tempfile.gettempdir(),
        "spark.driver.memory": "2g",
    }
    return SparkSession.builder.master("local[1]").config(map=options).getOrCreate()


class Spark(Database):
    types = Database.types | {
        "f": "DOUBLE",
        "m": "INTERVAL SECOND",
        "M": "TIMESTAMP_NTZ",
        "zoned": "TIMESTAMP_LTZ",
        "text": "STRING",
    }
    quote = "`"

    def connect(self):
        setting("TREEJIT_TEST_SPARK")
        self.session = spark_session()

    def close(self):
        self.session.catalog.dropTempView("treejit_rows")

    def rows(self, query):
        return [tuple(row) for row in self.session.sql(query).collect()]

    def cell(self, value, row):
        return value.total_seconds() if isinstance(value, pd.Timedelta) else super().cell(value, row)

    def store(self, columns, rows):
        """Cells travel as the hex digits of their text, so that loading them relies on no rule of quoting."""
        cells = [["NULL" if value is None else f"X'{str(value).encode().hex()}'" for value in row] for row in rows]
        values = ", ".join(f"({', '.join(row)})" for row in cells)
        casts = [f"CAST(STRING(col{i}) AS {kind}) AS {name}" for i, (name, kind) in enumerate(columns.items(), 1)]
        self.session.sql(f"SELECT {', '.join(casts)} FROM VALUES {values}").createOrReplaceTempView("treejit_rows")


ENGINES = {"duckdb": DuckDB, "sqlite": SQLite, "postgres": Postgres, "mysql": MySQL, "spark": Spark}


@pytest.fixture(scope="module", params=ENGINES)
def database(request):
    with closing(Database(request.param)) as database:
        yield database
