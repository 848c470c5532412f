import os
import shutil
import socket
import sys
from importlib.util import find_spec

import pytest
lazy from pyspark.sql import SparkSession
lazy from pyspark.sql.connect.session import SparkSession as ConnectSession

SPARK_CONFIG = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.maxResultSize": "24m",
    "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.locality.wait": "0",
    "spark.sql.shuffle.partitions": "3",
    "spark.sql.session.timeZone": "America/New_York",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "64",
    # These JVMs run for about a minute, so the optimizing JIT compiler costs more time than it saves.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
}


@pytest.fixture(scope="session")
def connect_port():
    """Return an unused local port for the Spark Connect server."""
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        return probe_socket.getsockname()[1]


@pytest.fixture
def connect_session(spark, connect_port, monkeypatch):
    """Yield a Spark Connect session on the same cluster as `spark`."""
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    client = ConnectSession.builder.remote(f"sc://127.0.0.1:{connect_port}").create()
    yield client
    client.stop()  # otherwise it keeps calling the server at interpreter exit


@pytest.fixture(scope="session")
def spark(tmp_path_factory, connect_port):
    """Yield a classic session with two executor processes of one core each."""
    requirements = {"pyspark": find_spec("pyspark"), "Java": shutil.which("java") or os.environ.get("JAVA_HOME")}
    if missing := [name for name, location in requirements.items() if not location]:
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"The Spark tests require {' and '.join(missing)}.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session_config = {
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
            "spark.connect.grpc.binding.port": connect_port,
        }
        session = (
            SparkSession.builder.master("local-cluster[2,1,1024]")
            .config(map=SPARK_CONFIG | session_config)
            .getOrCreate()
        )
        session.sparkContext.setLogLevel("ERROR")
        yield session
        session.stop()
