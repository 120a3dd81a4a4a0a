"""The servers that `.ci/servers` starts. Without them their tests skip, unless CI is set."""

import os
import uuid
from urllib.parse import urlsplit

import pytest


def server(variable):
    if variable not in os.environ:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{variable} is not set. Run under .ci/servers.")
    assert urlsplit(os.environ[variable]).hostname == "127.0.0.1"
    return os.environ[variable]


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch):
    """Otherwise the AWS SDK asks the machine's metadata address for credentials, and AWS for a bucket's region."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "PG"))]:
        monkeypatch.delenv(name)
    settings = {"EC2_METADATA_DISABLED": "true", "REGION": "us-east-1", "ENDPOINT_URL": "http://127.0.0.1:0"}
    for name, value in (settings | {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}).items():
        monkeypatch.setenv(f"AWS_{name}", value)


@pytest.fixture
def postgresql():
    """The address of an empty schema, and a function that runs a statement in it."""
    address, schema = server("DELIBLE_TEST_POSTGRESQL"), f"test_{uuid.uuid4().hex}"
    from adbc_driver_postgresql import dbapi

    address += f"?options=-csearch_path%3D{schema}"
    with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:

        def sql(statement):
            if not statement.startswith("select"):
                return cursor.executescript(statement)
            return cursor.execute(statement).fetchall()

        sql(f"create schema {schema}")
        yield address, sql
        sql(f"drop schema {schema} cascade")


@pytest.fixture
def bucket(no_cloud, monkeypatch):
    """The address of an empty bucket, and a function that puts objects in it."""
    parts, name = urlsplit(server("DELIBLE_TEST_S3")), f"test-{uuid.uuid4().hex}"
    from pyarrow import fs

    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint := f"http://127.0.0.1:{parts.port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", parts.username)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", parts.password)
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")  # rclone takes no upload in chunks
    s3 = fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True)
    s3.create_dir(name)

    def put(objects):
        for key, data in objects.items():
            with s3.open_output_stream(f"{name}/{key}", compression=None) as stream:
                stream.write(data)

    return f"s3://{name}", put
