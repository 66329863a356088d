"""The engines. Each runs in this process or on loopback."""

import json
import os
import socket
import subprocess
import time
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

from conftest import required
from simulation.engine import DuckDB, Engine, Storing, Updating


class Postgres(Updating):
    warehouse = "postgres"
    unsortable = """cast('{{"n": {}}}' as json)"""
    time_kinds = ("date", "timestamp", "zoned")

    def __init__(self):
        import psycopg2

        super().__init__()
        connection = psycopg2.connect(host=required("PGHOST"))
        connection.autocommit = True
        self.cursor = connection.cursor()


class ClickHouse(Storing):
    warehouse = "clickhouse"
    types = {"integer": "Int64", "text": "String", "date": "Date", "timestamp": "DateTime"}
    unsortable = "map('n', {})"
    change = Engine.change
    # max() of no rows is 1970 for a plain column, and NULL for a Nullable one.
    all_nullable = False

    def __init__(self):
        from chdb.session import Session

        super().__init__()
        self.session = Session()

    def close(self):
        self.session.close()

    def catalogue(self):
        # It has no kind for arrayJoin, and calls it not deterministic instead.
        return self.execute("""
            select name, multiIf(is_window, 'window', is_aggregate, 'aggregate', 'scalar'), toBool(not deterministic)
            from system.functions
            where 'arrayJoin' not in (name, alias_to)
        """)[1]

    def create(self, name, table):
        def declared(column, kind):
            plain = self.types.get(kind or "text", "Map(String, Int64)")
            has_null = any(row[column] is None for row in table.rows)
            is_nullable = has_null or self.all_nullable and kind != "unsortable"
            return f"{column} Nullable({plain})" if is_nullable else f"{column} {plain}"

        columns = ", ".join(declared(column, kind) for column, kind in table.kinds.items())
        self.session.query(f"create or replace table {name} ({columns}) engine = Memory")
        if table.rows:
            rows = "\n".join(json.dumps(row, default=str) for row in table.rows)
            self.session.query(f"insert into {name} format JSONEachRow {rows}")

    def execute(self, sql):
        result = json.loads(self.session.query(sql, "JSONCompact").bytes())

        def value(cell, declared):
            if cell is not None and "Date" in declared:
                return (datetime if "DateTime" in declared else date).fromisoformat(cell)
            return cell

        rows = [
            [value(cell, about["type"]) for cell, about in zip(row, result["meta"], strict=True)]
            for row in result["data"]
        ]
        return [about["name"] for about in result["meta"]], rows


class ClickHouseNullable(ClickHouse):
    all_nullable = True


class Spark(Storing):
    warehouse = "spark"
    types = Engine.types | {"text": "string"}
    unsortable = "map('n', {})"

    def __init__(self):
        from pyspark.sql import SparkSession

        super().__init__()
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        settings = {
            "spark.ui.enabled": "false",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.adaptive.enabled": "false",
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.codegen.factoryMode": "NO_CODEGEN",
            "spark.sql.warehouse.dir": str(Path.cwd()),
        }
        self.session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()

    def close(self):
        self.session.stop()

    def catalogue(self):
        java = self.session._jvm
        kinds = {"agg_funcs": "aggregate", "window_funcs": "window", "table_funcs": "table"}
        random, *generators = (
            java.Class.forName(f"org.apache.spark.sql.catalyst.{name}")
            for name in ["expressions.Nondeterministic", "expressions.Generator", "analysis.GeneratorBuilder"]
        )
        for info in java.org.apache.spark.sql.api.python.PythonSQLUtils.listBuiltinFunctionInfos():
            own = java.Class.forName(info.getClassName())
            gives_rows = info.getGroup() == "generator_funcs" or any(kind.isAssignableFrom(own) for kind in generators)
            kind = "table" if gives_rows else kinds.get(info.getGroup(), "scalar")
            yield info.getName(), kind, random.isAssignableFrom(own) or None

    def create(self, name, table):
        self.session.sql(f"create or replace temporary view {name} as {self.inline(table)}")

    def execute(self, sql):
        frame = self.session.sql(sql)
        return frame.columns, frame.collect()


class Databricks(Spark):
    """Spark is not Databricks, but from 4.2 it has the QUALIFY and the EXCEPT that are written for Databricks."""

    warehouse = "databricks"
    matches_nulls = True


class Trino(Engine):
    warehouse = "trino"
    unsortable = "map(array['n'], array[{}])"
    md5 = "to_hex(md5(to_utf8({})))"
    inline = Storing.inline

    def __init__(self):
        import trino

        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        folder = Path.cwd()
        for name in ["plugin", "catalog"]:
            (folder / name).mkdir()
        settings = {
            "node.environment": "test",
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": port,
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://127.0.0.1:{port}",
            "plugin.dir": folder / "plugin",
            "catalog.config-dir": folder / "catalog",
            "task.concurrency": 1,
        }
        (folder / "config.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        prefix = Path(required("TRINO_PREFIX"))
        java = [prefix / "bin/java", "-Xmx2g", "-XX:TieredStopAtLevel=1", "-cp", prefix / "opt/trino-server/lib/*"]
        with (folder / "log").open("w") as log:
            command = [*java, "-Dconfig=config.properties", "io.trino.server.TrinoServer"]
            self.server = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + 300
        while "SERVER STARTED" not in (folder / "log").read_text():
            if self.server.poll() is not None or time.monotonic() > deadline:
                self.close()
                raise RuntimeError(f"Trino did not start; see {folder / 'log'}")
            time.sleep(0.5)
        self.cursor = trino.dbapi.connect(host="127.0.0.1", port=port, user="test", timezone="UTC").cursor()

    def close(self):
        self.server.kill()
        self.server.wait()

    def catalogue(self):
        # The clock counts as deterministic, since it stands still during a query, and what takes a lambda does not.
        for name, _, arguments, kind, is_deterministic, _ in self.execute("show functions")[1]:
            yield name, kind, None if is_deterministic or "function(" in arguments else True

    def execute(self, sql):
        rows = self.cursor.execute(sql).fetchall()
        return [column[0] for column in self.cursor.description], rows


class BigQuery(Engine):
    """ZetaSQL, which is BigQuery's parser and type checker, with its reference evaluator."""

    warehouse = "bigquery"
    types = {"integer": "int64", "text": "string", "date": "date", "timestamp": "datetime", "zoned": "timestamp"}
    unsortable = """json '{{"n": {}}}'"""
    md5 = "to_hex(md5({}))"
    time_kinds = ("date", "timestamp", "zoned")

    def __init__(self):
        from zetasql.api import CatalogBuilder
        from zetasql.core.local_service import ZetaSqlLocalService
        from zetasql.types import AnalyzerOptions, LanguageFeature, LanguageOptions, ZetaSQLBuiltinFunctionOptions

        language = LanguageOptions.maximum_features()
        wanted = [getattr(LanguageFeature, name) for name in ["FEATURE_QUALIFY", "FEATURE_INTERVAL_TYPE"]]
        language.enabled_language_features = list({*language.enabled_language_features, *wanted})
        language.reserved_keywords = ["QUALIFY"]
        functions = ZetaSQLBuiltinFunctionOptions(language_options=language)
        self.service = ZetaSqlLocalService.get_instance()
        catalog = CatalogBuilder("catalog").with_builtin_functions(functions).build()
        self.catalog = self.service.register_catalog(simple_catalog=catalog).registered_id
        self.options = AnalyzerOptions(language_options=language, default_timezone="UTC")

    def execute(self, sql):
        from zetasql.types import EvaluateQueryRequest
        from zetasql.wasi._pb2.zetasql.local_service.local_service_pb2 import EvaluateQueryResponse

        # The package's own wrapper cannot hold a TIMESTAMP, so this reads the protocol buffer.
        request = EvaluateQueryRequest(sql=sql, options=self.options, registered_catalog_id=self.catalog).to_proto()
        result = self.service.wasm_client.call_grpc_func(
            "ZetaSqlLocalService_EvaluateQuery", request, EvaluateQueryResponse
        )
        rows = [[self.value(cell) for cell in row.cell] for row in result.content.table_data.row]
        return [column.name for column in result.prepared.columns], rows

    @staticmethod
    def value(cell):
        match cell.WhichOneof("value"):
            case None:
                return None
            case "date_value":
                return date(1970, 1, 1) + timedelta(days=cell.date_value)
            case "timestamp_value":
                return cell.timestamp_value.ToDatetime(timezone.utc)
            case "datetime_value":
                bits = cell.datetime_value.bit_field_datetime_seconds
                return datetime(
                    bits >> 26, bits >> 22 & 15, bits >> 17 & 31, bits >> 12 & 31, bits >> 6 & 63, bits & 63
                )
            case "json_value":
                return json.loads(cell.json_value)
            case field:
                return getattr(cell, field)


ENGINES = [DuckDB, Postgres, ClickHouse, ClickHouseNullable, Spark, Databricks, Trino, BigQuery]
