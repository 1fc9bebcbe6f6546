"""Records dumps for comparison with TensorFlow's own reader.

python recorded.py modes OUT_DIR        one dump of the same program in each mode
python recorded.py dtypes OUT_DIR       one tensor of each type
python recorded.py calls OUT_DIR        calls whose tensors have 100 + <number of the call> elements
python recorded.py live OUT_DIR SECONDS a job that keeps writing, and goes NaN at its end
"""

import contextlib
import sys
import threading
import time
from pathlib import Path

import numpy as np
from harness import in_fork

MODES = ["NO_TENSOR", "CURT_HEALTH", "CONCISE_HEALTH", "FULL_HEALTH", "SHAPE", "FULL_TENSOR"]
DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 complex64 complex128"
DTYPES = [*DTYPES.split(), "float8_e5m2", "float8_e4m3fn", "int4", "uint4"]
CALLS = ["plain", "pipeline", "threads", "errors"]


def enable(path, mode="FULL_HEALTH"):
    return tf.debugging.experimental.enable_dump_debug_info(str(path), mode, circular_buffer_size=-1)


def example_of(dtype):
    import ml_dtypes

    return np.array([[0, 1, 2], [3, -1, 6]]).astype(getattr(ml_dtypes, dtype, dtype))


def train(path, mode):
    enable(path, mode)
    w = tf.Variable(np.arange(6, dtype="float32").reshape(2, 3) - 2)

    def step(x):
        with tf.GradientTape() as tape:
            h = x @ w
            for _ in tf.range(2):
                h = tf.math.log(h) if tf.reduce_sum(h) > 0 else -h
        return h, tape.gradient(h, w)

    for run in [step, tf.function(step)] * 2:
        run(tf.eye(2))


def dtypes(path):
    enable(path, "FULL_TENSOR")
    for array in [*map(example_of, DTYPES), np.array([[b"a\0", b""], [b"\xff", b"b"]], object)]:
        tf.function(lambda x: tf.raw_ops.IdentityN(input=[x]))(array)


def calls(path, variant):
    enable(path)

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def step(x):
        y = tf.function(tf.tanh)(tf.sin(x))
        tf.debugging.assert_none_equal(tf.size(y) % 10, 5 if variant == "errors" else -1)
        return tf.nn.relu(y)

    def work(batches):
        enable(path)
        for x in batches:
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                step(x)

    batches = [np.ones(100 + call, "float32") for call in range(60)]
    if variant == "threads":
        step.get_concrete_function()
        threads = [threading.Thread(target=work, args=(batches[first::2],)) for first in range(2)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    elif variant == "pipeline":
        work(tf.data.Dataset.range(60).map(lambda call: tf.exp(tf.ones([100 + call]))).prefetch(8))
    else:
        work(batches)


def live(path, seconds):
    enable(path)
    w = tf.Variable(1.0)
    step = tf.function(lambda x: w.assign_add(0.0 * tf.math.log(x * w)))
    step(np.ones((), "float32"))
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        step(np.ones((), "float32"))
        time.sleep(0.002)
    step(np.zeros((), "float32"))


if __name__ == "__main__":
    import tensorflow as tf

    what, out = sys.argv[1], Path(sys.argv[2])
    if what == "modes":
        [in_fork(train, out / mode, mode) for mode in MODES]
        in_fork(train, out / "again", "FULL_TENSOR")
    elif what == "calls":
        [in_fork(calls, out / variant, variant) for variant in CALLS]
    elif what == "dtypes":
        dtypes(out)
    else:
        live(out, float(sys.argv[3]))
