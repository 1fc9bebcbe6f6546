"""Makes the inputs that are not Debugger V2 dumps, with their real producers.

python producers.py v1|shared_v1|saved_model|meta_graph|hlo|hlo_gzip DIR
python producers.py grpc|gated HOST:PORT
"""

import os
import sys
import traceback

import numpy as np

FEED = np.array([1, 0, -1], "float32")
BIG = 1_100_000  # More than one gRPC chunk of float32.


def run_session(wrap, **run_options):
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        with tf.device("/cpu:0"):
            x = tf.compat.v1.placeholder(tf.float32, [3], name="x")
            log = tf.math.log(x, name="layer/log")  # in a session
            big = tf.reduce_max(tf.range(x[0], x[0] + BIG, name="big"))
        with tf.device("/cpu:1"):
            shifted = tf.add(log, x, name="shifted")
    config = tf.compat.v1.ConfigProto(device_count={"CPU": 2})
    with tf.compat.v1.Session(graph=graph, config=config) as session:
        debugged = wrap(session)
        for feed in (FEED + 2, FEED):
            assert isinstance(debugged.run([shifted, big], {x: feed}, **run_options), list)


def v1(directory):
    from tensorflow.python.debug.wrappers import dumping_wrapper, framework

    ops = ["DebugIdentity", "DebugNumericSummary", "DebugNanCount"]
    watch = framework.WatchOptions(debug_ops=ops, tolerate_debug_op_creation_failures=True)
    run_session(lambda session: dumping_wrapper.DumpingDebugWrapperSession(session, directory, lambda *_: watch))


def shared_v1(directory):
    import tensorflow as tf
    from tensorflow.python.debug.lib import debug_utils

    options = tf.compat.v1.RunOptions()

    def watch(session):
        debug_utils.watch_graph(options, session.graph, debug_urls=f"file://{directory}")
        return session

    run_session(watch, options=options)


def grpc(address):
    from tensorflow.python.debug.lib import source_remote
    from tensorflow.python.debug.wrappers import grpc_wrapper

    def wrap(session):
        source_remote.send_graph_tracebacks(address, "key", traceback.extract_stack(), session.graph)
        return grpc_wrapper.GrpcDebugWrapperSession(session, address)

    run_session(wrap)
    source_remote.send_eager_tracebacks(address, traceback.extract_stack())  # an eager call


def gated(address):
    from tensorflow.python.debug.wrappers import grpc_wrapper

    run_session(lambda session: grpc_wrapper.TensorBoardDebugWrapperSession(session, address))


def inner(log, x):
    return log(x)  # the inner frame


def outer(log, x):
    return inner(log, x) + x  # the outer frame


def saved_model(directory):
    import tensorflow as tf

    module = tf.Module()
    module.f = tf.function(lambda x: outer(tf.math.log, x), input_signature=[tf.TensorSpec([3])])
    tf.saved_model.save(module, directory, options=tf.saved_model.SaveOptions(save_debug_info=True))


def meta_graph(directory):
    import tensorflow as tf

    with tf.Graph().as_default():
        outer(tf.math.log, tf.compat.v1.placeholder(tf.float32))
        tf.compat.v1.train.export_meta_graph(f"{directory}/model.meta", save_debug_info=True)


def hlo(directory, flags=""):
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["XLA_FLAGS"] = f"--xla_dump_to={directory} --xla_dump_hlo_as_proto {flags}"
    import jax

    jax.jit(lambda x: outer(jax.numpy.log, x).sum())(FEED)


def hlo_gzip(directory):
    hlo(directory, "--xla_dump_compress_protos")


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
