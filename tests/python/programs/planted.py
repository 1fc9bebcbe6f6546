"""Training programs with a known numerical fault, or with harmless infinities only.

    python planted.py OUT_DIR [NAME...]

Each writes OUT_DIR/<name>. The line at fault ends in `# cause`; for a gradient op, that is the forward line.
"""

import sys
from pathlib import Path

from harness import PROGRAMS, in_fork, planted


def normal(*shape):
    return np.random.normal(size=shape).astype("float32")


def descend(tape, loss, variables, rate=0.01):
    for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
        variable.assign_sub(rate * gradient)


@planted("origin", "Exp")
def eager_softmax_overflow():
    w = tf.Variable(normal(4, 3))
    for step in range(6):
        with tf.GradientTape() as tape:
            e = tf.exp(normal(8, 4) * (300 if step == 4 else 1) @ w)  # cause
            loss = tf.reduce_mean(e[:, 0] / tf.reduce_sum(e, 1))
        descend(tape, loss, [w])


@planted("origin", "SqrtGrad", gradient=True)
def eager_norm_of_zero():
    w = tf.Variable(normal(4, 3))
    for step in range(5):
        with tf.GradientTape() as tape:
            h = tf.matmul(normal(2, 4) * (step != 3), w)
            length = tf.sqrt(tf.reduce_sum(h * h, 1))  # cause
            loss = tf.reduce_sum(length)
        descend(tape, loss, [w])


@planted("origin", "RealDiv", 5)
def empty_mask_average():
    @tf.function
    def evaluate(x, mask):
        total = tf.reduce_sum(tf.square(x) * mask)
        return total / tf.reduce_sum(mask)  # cause

    for step in range(8):
        evaluate(normal(6), np.ones(6, "float32") * (step != 5))


@planted("origin", "Reciprocal", 3, gradient=True)
def where_does_not_guard_the_gradient():
    w = tf.Variable(np.ones(4, "float32"))

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            h = x * w
            logs = tf.math.log(h)  # cause
            loss = tf.reduce_sum(tf.where(h > 0, logs, 0.0))
        descend(tape, loss, [w])
        return loss

    for call in range(5):
        step(np.array([1, 2, 3, call != 3], "float32"))


@planted("origin", "Log", 2)
def leaves_through_a_branch_and_a_loop():
    total = tf.Variable(0.0)

    @tf.function
    def step(x):
        y = tf.abs(x)
        for i in tf.range(3):
            if i == 1:
                y = tf.math.log(y - 1.0)  # cause
            else:
                y = y + 1.0
        total.assign_add(tf.reduce_sum(y))

    for call in range(4):
        step(np.array([2, call != 2], "float32"))


@planted("input", "OptionalGetValue", 3)
def keras_fit_on_bad_data():
    x = normal(48, 4)
    x[3 * 8 + 1, 2] = np.nan
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, activation="tanh"), keras.layers.Dense(1)])
    model.compile("sgd", "mse", jit_compile=False)
    model.fit(x, normal(48, 1), batch_size=8, shuffle=False, verbose=0)


@planted("input", "MatMul", 2)
def bad_argument():
    w = tf.Variable(normal(4, 3))

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            h = tf.matmul(x, w)  # cause
            loss = tf.reduce_mean(tf.nn.softplus(h))
        descend(tape, loss, [w])

    for call in range(4):
        step(np.where(np.eye(2, 4) * (call == 2), np.nan, normal(2, 4)).astype("float32"))


@planted("origin", "Log")
def fault_in_the_input_pipeline():
    w = tf.Variable(normal(1))

    def prepare(x):
        return tf.math.log(tf.abs(x - 9.0))  # cause

    @tf.function
    def step(batches):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(next(batches) * w))
        descend(tape, loss, [w])

    batches = iter(tf.data.Dataset.from_tensor_slices(np.arange(16, dtype="float32")).map(prepare).batch(4).prefetch(2))
    for _ in range(4):
        step(batches)


@planted("origin", "Rsqrt", 4)
def keras_layer_without_epsilon():
    class Standardize(keras.layers.Layer):
        def call(self, x):
            mean, variance = tf.nn.moments(x, [0])
            return (x - mean) * tf.math.rsqrt(variance)  # cause

    x = normal(24, 4)
    x[16:20] = 0
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3), Standardize(), keras.layers.Dense(1)])
    model.compile("adam", "mse", jit_compile=False)
    model.fit(x, normal(24, 1), batch_size=4, shuffle=False, verbose=0)


@planted("origin", "Pow", 1, mode="FULL_TENSOR")
def nested_functions_and_a_nested_update():
    w = tf.Variable(np.ones(3, "float32"))

    @tf.function
    def focus(p):
        return tf.pow(1.0 - p, 1.5)  # cause

    @tf.function
    def update(change):
        w.assign_sub(change)

    @tf.function
    def step(x):
        update(0.01 * focus(x * w))

    for call in range(4):
        step(np.array([0.1, 0.2, 0.5 + (call == 1)], "float32"))


@planted("origin", "Acos", 2, mode="CURT_HEALTH")
def curt_health_beside_a_mask():
    w = tf.Variable(1.0)

    @tf.function
    def step(x):
        h = x * w
        weights = tf.nn.softmax(tf.where(tf.range(3) < 2, h, -np.inf))
        angle = tf.acos(h)  # cause
        return tf.reduce_sum(weights * angle)

    for call in range(4):
        step(np.array([0.1, 0.2, 0.5 + (call == 2)], "float32"))


@planted("origin", "Softmax", 4, mode="CONCISE_HEALTH")
def computed_mask_with_an_empty_row():
    w = tf.Variable(normal(3, 3))

    @tf.function
    def step(keep):
        scores = w + tf.math.log(tf.cast(keep, tf.float32))
        return tf.reduce_sum(tf.nn.softmax(scores) * w)  # cause

    for call in range(6):
        step(np.tril(np.ones((3, 3), bool), -(call == 4)))


@planted("origin", "Mul", 0)
def recurrence_explodes():
    @tf.function
    def unroll(x):
        state = tf.abs(x) + 2.0
        for _ in tf.range(12):
            state = state * state  # cause
            state = state + 1.0
        return tf.reduce_mean(state - state)

    unroll(normal(3))


@planted("origin", "Log", 2)
def eager_tape_around_a_function():
    w = tf.Variable(np.ones(3, "float32"))

    @tf.function
    def likelihood(x):
        return tf.reduce_sum(tf.math.log(x * w))  # cause

    for call in range(4):
        with tf.GradientTape() as tape:
            loss = -likelihood(np.array([1, 2, call != 2], "float32"))
        descend(tape, loss, [w])


@planted("origin", "Sqrt")
def call_that_raises():
    @tf.function
    def step(x):
        spread = tf.sqrt(tf.reduce_mean(x * x) - 4.0)  # cause
        return tf.debugging.check_numerics(spread, "spread") + 1

    step(np.full(3, 3, "float32"))
    try:
        step(np.ones(3, "float32"))
    except tf.errors.InvalidArgumentError:
        pass


@planted("clean")
def eager_masks_and_a_best_loss():
    w, best = tf.Variable(normal(3, 3)), tf.Variable(np.inf)
    for _ in range(3):
        with tf.GradientTape() as tape:
            scores = tf.matmul(normal(3, 3), w) + np.triu(np.full((3, 3), -np.inf, "float32"), 1)
            loss = tf.reduce_sum(tf.square(tf.nn.softmax(scores)))
        descend(tape, loss, [w])
        best.assign(tf.minimum(best, loss))


@planted("clean")
def eager_loss_scaling():
    w, scale = tf.Variable(normal(4, 3)), 2.0**24
    for _ in range(8):
        with tf.GradientTape() as tape:
            h = tf.matmul(tf.cast(normal(2, 4), tf.float16), tf.cast(w, tf.float16))
            loss = tf.reduce_mean(tf.square(tf.cast(h, tf.float32))) * scale
        gradient = tape.gradient(loss, w) / scale
        if tf.reduce_all(tf.math.is_finite(gradient)):
            w.assign_sub(0.01 * gradient)
        else:
            scale /= 16


@planted("clean")
def masked_logits_are_returned():
    w = tf.Variable(normal(2, 4))

    @tf.function
    def decode(allowed):
        logits = tf.where(allowed, w * 2, -np.inf)
        return logits, tf.argmax(logits, 1), tf.reduce_max(logits), tf.math.divide_no_nan(w, 0.0)

    for _ in range(8):
        decode(np.array([True, False, True, False]))


@planted("unknown")
def root_of_an_unmeasured_argument():
    tf.function(lambda x: tf.reduce_sum(tf.sqrt(x)))(np.array([1, np.nan], "float32"))


@planted("unknown", buffer=1000)
def start_is_lost():
    w = tf.Variable(1.0)
    step = tf.function(lambda x: w.assign_add(tf.math.log(x * w) * 0.0 + 0.01))
    for call in range(400):
        step(np.float32(call != 3) * tf.ones([]))


@planted("unknown", mode="NO_TENSOR")
def nothing_is_measured():
    tf.function(lambda x: tf.math.log(x * 0.0))(normal(2))


@planted("unknown", op_regex="Mul|Sum")
def a_filter_hides_the_cause():
    tf.function(lambda x: tf.reduce_sum(tf.math.log(x * 0.0) * 2.0))(normal(2))


def mlp(*middle, out=1, act=None):
    return keras.Sequential(
        [keras.Input((4,)), keras.layers.Dense(3), *middle, keras.layers.Dense(out, activation=act)]
    )


def fit(model, x, y, **kw):
    model.fit(x, y, batch_size=4, shuffle=False, verbose=0, **kw)


@planted("clean")
def keras_mixed_healthy():
    keras.mixed_precision.set_global_policy("mixed_float16")
    model = mlp()
    model.compile(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=2.0**18), "mse")
    fit(model, normal(40, 4), normal(40, 1))


@planted("origin", "Cast", 6)
def keras_mixed_input_overflows():
    keras.mixed_precision.set_global_policy("mixed_float16")
    x = normal(32, 4)
    x[25, 0] = 1e5
    model = mlp()
    model.compile(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=2.0**17), "mse")
    fit(model, x, normal(32, 1))


@planted("origin", "Sqrt", 1)
def keras_steps_per_execution():
    def loss(y, p):
        root = tf.sqrt(y)  # cause
        return tf.square(root - p)

    y = np.ones((36, 1), "float32")
    y[17] = -1
    model = mlp()
    model.compile("sgd", loss, steps_per_execution=3)
    fit(model, normal(36, 4), y)


@planted("origin", "RealDiv", 0)
def keras_adam_no_epsilon():
    x = normal(8, 4)
    x[:, 2] = 0
    model = mlp()
    model.compile(keras.optimizers.Adam(epsilon=0.0), "mse")
    fit(model, x, normal(8, 1))


@planted("clean", mode="CONCISE_HEALTH")
def keras_masked_nan_labels_healthy():
    def loss(y, p):
        known = ~tf.math.is_nan(y)
        return tf.square(tf.where(known, y, 0.0) - p) * tf.cast(known, tf.float32)

    y = normal(12, 1)
    y[::3] = np.nan
    model = mlp()
    model.compile(keras.optimizers.Adam(global_clipnorm=1.0), loss)
    fit(model, normal(12, 4), y, callbacks=[keras.callbacks.EarlyStopping("loss")], epochs=2)


@planted("clean")
def safe_idioms():
    w = tf.Variable(normal(4, 3))

    @tf.function
    def step(x, p):
        with tf.GradientTape() as tape:
            h = tf.math.l2_normalize(x @ w, 1)
            loss = tf.reduce_sum(tf.math.xlogy(p, tf.nn.softmax(h))) + tf.reduce_sum(
                tf.reduce_logsumexp(h + tf.math.log(p), 1)
            )
            loss += tf.reduce_sum(tf.pow(h, 2.0)) + tf.reduce_sum(tf.clip_by_value(h, -np.inf, 0.5))
        g, _ = tf.clip_by_global_norm(tape.gradient(loss, [w]), 1.0)
        w.assign_sub(0.01 * g[0])
        return loss, tf.reduce_sum(tf.where(p > 0, p * tf.math.log(p), 0.0))

    for call in range(3):
        step(normal(2, 4) * (call != 1), np.array([[0.5, 0.5, 0]] * 2, "float32"))


@planted("origin", "Log", 3, mode="CURT_HEALTH")
def kl_beside_harmless():
    w = tf.Variable(normal(3))

    @tf.function
    def step(p, keep):
        with tf.GradientTape() as tape:
            q = tf.nn.softmax(w)
            attention = tf.nn.softmax(w + tf.math.log(keep))
            ratio = tf.where(keep > 0, keep / keep, 0.0)
            logp = tf.math.log(p)  # cause
            loss = tf.reduce_sum(p * (logp - tf.math.log(q))) + tf.reduce_sum(attention * ratio)
        descend(tape, loss, [w])
        return loss

    for call in range(5):
        step(np.array([0.5, 0.5, 0] if call == 3 else [0.2, 0.3, 0.5], "float32"), np.array([1, 1, 0], "float32"))


@planted("origin", "SqrtGrad", 2, gradient=True)
def gradient_through_while_and_cond():
    w = tf.Variable(np.ones(3, "float32"))

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            h = x * w
            for i in tf.range(3):
                if i == 1:
                    h = tf.sqrt(h)  # cause
                else:
                    h = h * 1.5
            loss = tf.reduce_sum(h)
        descend(tape, loss, [w])
        return loss

    for call in range(4):
        step(np.array([1, 2, call != 2], "float32"))


@planted("origin", "RealDiv", 2)
def map_fn_then_scan():
    @tf.function
    def step(x):
        def unit(row):
            return row / tf.reduce_sum(row)  # cause

        rows = tf.map_fn(unit, x * 2.0)
        return tf.reduce_mean(tf.scan(lambda a, r: 0.9 * a + r, rows))

    for call in range(4):
        x = np.ones((4, 3), "float32")
        x[1] *= call != 2
        step(x)


@planted("origin", "Atanh", 3, mode="CONCISE_HEALTH")
def four_functions_deep():
    w = tf.Variable(np.ones(3, "float32"))

    @tf.function
    def d(x):
        return tf.atanh(x)  # cause

    c = tf.function(lambda x: d(x * 0.1) + d(tf.clip_by_value(x, -1.0, 1.0)))
    b = tf.function(lambda x: tf.square(c(x * w)))

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(b(x))
        descend(tape, loss, [w])
        return loss

    for call in range(5):
        step(np.array([0.1, 0.2, 2 if call == 3 else 0.3], "float32"))


@planted("origin", "RealDiv")
def eager_preprocessing_feeds_fit():
    x = tf.constant(np.c_[normal(8, 3), np.ones(8)].astype("float32"))
    mean, std = tf.reduce_mean(x, 0), tf.math.reduce_std(x, 0)
    x = (x - mean) / std  # cause
    model = mlp()
    model.compile("sgd", "mse")
    fit(model, x, normal(8, 1))


@planted("clean", mode="FULL_TENSOR")
def viterbi_healthy():
    transitions = tf.Variable(np.where(np.triu(np.ones((3, 3))), -1.0, -np.inf).astype("float32"), trainable=False)

    @tf.function
    def score(emissions):
        alpha = tf.math.log(tf.one_hot(0, 3))
        history = tf.TensorArray(tf.float32, 4)
        for t in tf.range(4):
            alpha = tf.reduce_max(alpha[:, None] + transitions, 0) + emissions[t]
            history = history.write(t, alpha)
        return tf.reduce_max(alpha), tf.argmax(history.stack(), 1)

    for _ in range(3):
        score(normal(4, 3))


@planted("origin", "Log")
def eager_class_weights_captured():
    weights = -tf.math.log(tf.constant([0.5, 0.5, 0.0]))  # cause
    model = mlp(out=3)
    model.compile("sgd", lambda y, p: tf.reduce_sum(weights * tf.square(y - p), -1))
    fit(model, normal(8, 4), normal(8, 3))


@planted("origin", "Sqrt", 2)
def accumulate_then_apply_schedule():
    w, acc = tf.Variable(normal(3)), tf.Variable(np.zeros(3, "float32"))
    n = tf.Variable(0.0)

    @tf.function
    def rate():
        n.assign_add(1.0)
        return 0.1 * tf.sqrt(1.0 - n / 2.5)  # cause

    @tf.function
    def accumulate(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(x * w))
        acc.assign_add(tape.gradient(loss, w))

    @tf.function
    def apply(lr):
        w.assign_sub(lr * acc)
        acc.assign(tf.zeros(3))

    for _ in range(4):
        accumulate(normal(3))
        accumulate(normal(3))
        apply(rate())


def record(out, name):
    program, settings, _ = PROGRAMS[name]
    keras.utils.set_random_seed(0)
    tf.debugging.experimental.enable_dump_debug_info(str(out / name), **settings)
    program()
    tf.debugging.experimental.disable_dump_debug_info()


if __name__ == "__main__":
    import keras
    import numpy as np
    import tensorflow as tf

    for name in sys.argv[2:] or PROGRAMS:
        in_fork(record, Path(sys.argv[1]), name)
