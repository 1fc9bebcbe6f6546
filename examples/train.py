"""The program behind data/sample: a classifier whose loss goes wrong on one outlier.

python examples/train.py DUMP_DIR good|bad
"""

import sys
from typing import Any

import numpy as np
import tensorflow as tf

dump_dir, variant = sys.argv[1:]
tf.debugging.experimental.enable_dump_debug_info(dump_dir, "FULL_HEALTH", circular_buffer_size=-1)
random = np.random.default_rng(0)
hidden = tf.Variable(random.normal(0, 0.5, (8, 16)).astype("float32"))
output = tf.Variable(random.normal(0, 0.5, (16, 4)).astype("float32"))
allowed = np.array([True, True, True, False])


def predict(x: Any) -> Any:
    with tf.name_scope("hidden"):
        h = tf.nn.relu(x @ hidden)
    with tf.name_scope("output"):
        return tf.nn.softmax(tf.where(allowed, h @ output, -np.inf))[:, :3]


def cross_entropy(labels: Any, p: Any) -> Any:
    with tf.name_scope("loss"):
        log_p = tf.math.log(p if variant == "bad" else p + 1e-7)
        return -tf.reduce_mean(labels * log_p)


def train_step(x: Any, labels: Any) -> Any:
    with tf.GradientTape() as tape:
        loss = cross_entropy(labels, predict(x))
    for weights, gradient in zip([hidden, output], tape.gradient(loss, [hidden, output]), strict=True):
        weights.assign_sub(0.1 * gradient)
    return loss


step = tf.function(train_step)
for batch in range(20):
    x = random.normal(size=(32, 8)).astype("float32")
    labels = np.eye(3, dtype="float32")[x[:, :3].argmax(1)]
    x[0] *= 500 if batch == 12 else 1
    print(float(step(x, labels)))
