"""Time the inputs that are not Debugger V2 dumps, beside TensorFlow's own tools where it has one.

    python benches/other_inputs.py SCRATCH_DIR

It uses the release build of the command. The inputs are made once, under SCRATCH_DIR, and reused.
"""

import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent import futures
from functools import partial
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).parents[1] / "target/release/tfdbg2parquet"
LAYERS, STEPS = 100, 30


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run_steps(wrap: Callable[[Any], Any]) -> float:
    import numpy as np
    import tensorflow as tf

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        h = x = tf.compat.v1.placeholder(tf.float32, [32, 128])
        for layer in range(LAYERS):
            h = tf.tanh(h * (1 + layer / 1e3) + x)
        debugged, feed = wrap(session), np.random.default_rng(0).normal(size=(STEPS, 32, 128))
        return seconds(lambda: [debugged.run(h, {x: batch}) for batch in feed])


def make_v1(path: Path) -> None:
    from tensorflow.python.debug.wrappers.dumping_wrapper import DumpingDebugWrapperSession

    run_steps(lambda session: DumpingDebugWrapperSession(session, str(path)))


def chain(step: Callable[[Any], Any], x: Any, length: int) -> Any:
    for layer in range(length):
        x = step(x * (1 + layer / 1e5))
    return x


def make_saved_model(path: Path) -> None:
    import tensorflow as tf

    module = tf.Module()
    module.f = tf.function(lambda x: chain(tf.tanh, x, 20_000), input_signature=[tf.TensorSpec([8])], autograph=False)
    tf.saved_model.save(module, str(path), options=tf.saved_model.SaveOptions(save_debug_info=True))


def make_hlo(path: Path) -> None:
    os.environ["XLA_FLAGS"] = f"--xla_dump_to={path} --xla_dump_hlo_as_proto"
    import jax

    for length in range(500, 530):
        jax.jit(partial(chain, jax.numpy.tanh, length=length))(jax.numpy.ones(8))


def load_with_tensorflow(path: Path) -> float:
    from tensorflow.python.debug.lib.debug_data import DebugDumpDir

    return seconds(
        lambda: [[datum.get_tensor() for datum in DebugDumpDir(str(run)).dumped_tensor_data] for run in path.iterdir()]
    )


def serve_with_tensorflow(port: int) -> None:
    """TensorFlow's servicer, with a handler that drops everything. Its own `run_server` binds every interface."""
    import grpc
    from tensorflow.python.debug.lib import debug_service_pb2_grpc, grpc_debug_server

    names = ["on_core_metadata_event", "on_graph_def", "on_value_event", "__init__"]
    handler = type("Handler", (), dict.fromkeys(names, lambda *_: None))
    server = grpc.server(futures.ThreadPoolExecutor(10))
    servicer = grpc_debug_server.EventListenerBaseServicer(port, handler)
    debug_service_pb2_grpc.add_EventListenerServicer_to_server(servicer, server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


def time_client(port: int) -> float:
    from tensorflow.python.debug.wrappers.grpc_wrapper import GrpcDebugWrapperSession

    while socket.socket().connect_ex(("127.0.0.1", port)):
        time.sleep(0.2)
    return run_steps(lambda session: GrpcDebugWrapperSession(session, f"127.0.0.1:{port}"))


def main() -> None:
    scratch = Path(sys.argv[1]).resolve()
    out, context = scratch / "out", multiprocessing.get_context("spawn")
    for name, make in {"v1": make_v1, "saved_model": make_saved_model, "hlo": make_hlo}.items():
        if not (scratch / name).exists():
            with context.Pool(1) as pool:
                pool.apply(make, [scratch / name])
        times = []
        for _ in range(5):
            shutil.rmtree(out, ignore_errors=True)
            times.append(seconds(partial(subprocess.check_output, [PROGRAM, "convert", scratch / name, "-o", out])))
        sizes = [path.stat().st_size for path in (scratch / name).rglob("*") if path.is_file()]
        print(f"{name}: {len(sizes)} files, {sum(sizes) / 1e6:.0f} MB, {sorted(times)[2]:.3f} s")
    print(f"v1, DebugDumpDir: {load_with_tensorflow(scratch / 'v1'):.3f} s")

    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ours, theirs = first.getsockname()[1], second.getsockname()[1]
    command: list[str | Path] = [PROGRAM, "listen", "-o", out, "--bind", f"127.0.0.1:{ours}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as listener:
        print(f"job, with listen: {time_client(ours):.3f} s")
        listener.terminate()
    server = context.Process(target=serve_with_tensorflow, args=[theirs], daemon=True)
    server.start()
    print(f"job, with TensorFlow's server: {time_client(theirs):.3f} s")


if __name__ == "__main__":
    main()
