"""Executors and object stores. Every server is started here, on 127.0.0.1."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
import tfdbg2parquet
from distributed import Client, LocalCluster
from support import COMMAND, DATA, ROOT, assert_same_tables, free_port, wait_for

pytestmark = pytest.mark.filterwarnings("ignore:.*in Dataset.summary")
SECRET = "not-a-real-secret"


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_rows(tmp_path):
    out, settings = tmp_path / "out", {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))
        with ThreadPoolExecutor() as threads:
            converting = threads.submit(tfdbg2parquet.convert, DATA / "dumps", out, executor=client.get_executor())
            wait_for(lambda: len(list(out.glob("runs/*"))) >= 2)
            os.kill(victim, 9)
            assert not converting.done()
            spread = converting.result(600)
    local = tfdbg2parquet.convert(DATA / "dumps", tmp_path / "local")
    assert len(spread.summary["runs"]) == len(local.summary["runs"]) > 20
    assert_same_tables(spread, local)


@pytest.fixture
def s3(monkeypatch):
    port = free_port()
    endpoint, bucket = f"http://127.0.0.1:{port}", f"bucket-{port}"
    for name in [name for name in os.environ if name.startswith("AWS_") or name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": SECRET, "ALLOW_HTTP": "true"}
    for name, value in (settings | {"DEFAULT_REGION": "us-east-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            client = boto3.client("s3", endpoint_url=endpoint, aws_access_key_id="key", aws_secret_access_key=SECRET)
            wait_for(lambda: is_served(port))
            client.create_bucket(Bucket=bucket)
            yield client, bucket, server
        finally:
            server.kill()


def is_served(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def upload(client, bucket, directory, prefix):
    for file in directory.rglob("tfdbg_events*"):
        client.upload_file(str(file), bucket, f"{prefix}/{file.relative_to(directory)}")


def test_s3_is_an_input_and_an_output_for_everything(s3, sample):
    client, bucket, _ = s3
    # More than one page of a listing comes before the dumps.
    for number in range(1010):
        client.put_object(Bucket=bucket, Key=f"lr=0.1 é/a/{number}", Body=b"")
    upload(client, bucket, DATA / "sample", "lr=0.1 é/z")
    dataset = tfdbg2parquet.convert(f"s3://{bucket}/lr=0.1 é", f"s3://{bucket}/out")
    assert_same_tables(dataset, sample, skip=["file_sets"])
    assert dataset.nan() == sample.nan()
    query = "select min(call), (select count(*) from calls) from traces where nan_count > 0"
    assert dataset.sql(query).fetchall() == dataset.sql(query).fetchall() == [(12, 40)]
    assert dataset.table("ops", "bad", columns=["op_name"], filter=[("op_type", "=", "Log")]).num_rows == 1
    again = tfdbg2parquet.convert(f"s3://{bucket}/lr=0.1 é/z/bad", f"s3://{bucket}/out")
    assert again.summary["runs"][0]["outcome"] == "unchanged"


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A dump whose values need a multipart upload."""
    root = tmp_path_factory.mktemp("large")
    subprocess.run(
        ["cargo", "run", "-q", "--example", "write_dump", root, "large", "40", "200000"], cwd=ROOT, check=True
    )
    yield root
    shutil.rmtree(root)


def test_large_files_are_read_in_ranges_and_written_in_parts(s3, large, tmp_path):
    client, bucket, _ = s3
    upload(client, bucket, large, large.name)
    dataset = tfdbg2parquet.convert(f"s3://{bucket}/{large.name}", f"s3://{bucket}/out")
    assert_same_tables(dataset, tfdbg2parquet.convert(large, tmp_path), skip=["file_sets"])
    (part,) = client.list_objects_v2(Bucket=bucket, Prefix="out/tensor_values/")["Contents"]
    assert "-" in part["ETag"]


def test_a_server_that_stops_gives_an_error_and_no_secret(s3):
    client, bucket, server = s3
    command = [*COMMAND, "convert", DATA / "dumps", "-o", f"s3://{bucket}/out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        wait_for(lambda: client.list_objects_v2(Bucket=bucket, Prefix="out/runs/")["KeyCount"])
        server.kill()
        printed, _ = process.communicate(timeout=600)
    assert process.returncode == 1
    assert f"s3://{bucket}/out" in printed
    assert SECRET not in printed
    assert "panicked" not in printed
