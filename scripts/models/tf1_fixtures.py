"""The small exports in TensorFlow 1's style: reference variables, Switch and Merge, and loop frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tensorflow.compat.v1 as tf

from tf_export import Feeds, floats, write_cases

Tensors = dict[str, tf.Tensor]


@contextmanager
def tf1_graph() -> Iterator[None]:
    tf.disable_control_flow_v2()
    try:
        with tf.Graph().as_default():
            yield
    finally:
        tf.enable_control_flow_v2()


def save(folder: Path, inputs: Tensors, outputs: Tensors, calls: list[Feeds], tags: list[str]) -> None:
    with next(iter(outputs.values())).graph.as_default(), tf.Session() as session:
        session.run(tf.global_variables_initializer())
        builder = tf.saved_model.Builder(str(folder))
        signatures = {"serving_default": tf.saved_model.predict_signature_def(inputs, outputs)}
        saver = tf.train.Saver(allow_empty=True)
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, saver=saver)
        if tags:
            builder.add_meta_graph(tags, signatures, saver=saver)
        builder.save()
        answers = [session.run(outputs, {inputs[key]: feeds[key] for key in feeds}) for feeds in calls]
    write_cases(folder, [("serving_default", feeds) for feeds in calls], answers)


def tf1_dense(folder: Path) -> None:
    with tf1_graph():
        x = tf.placeholder(tf.float32, [None, 3], "x")
        weight = tf.Variable(floats(3, 2), name="weight", use_resource=False)
        bias = tf.Variable(floats(2), name="bias", use_resource=True)
        gain = tf.placeholder_with_default(2.0, [], "gain")
        y = tf.nn.softmax(tf.add(tf.matmul(x, weight, name="product"), bias, "logits") * gain, name="y")
        model = ({"x": x}, {"y": y})
    save(folder, *model, [{"x": floats(4, 3)}], ["serve", "other"])


def tf1_cond(folder: Path) -> None:
    with tf1_graph():
        x = tf.placeholder(tf.float32, [None], "x")
        flag = tf.placeholder(tf.bool, [], "flag")
        column = tf.expand_dims(tf.multiply(x, 100.0, "outside"), tf.constant(1, name="last_axis"))
        y = tf.cond(flag, lambda: tf.expand_dims(x + 1, 0, "expand"), lambda: tf.negative(x, "negated")[None])
        model = ({"flag": flag, "x": x}, {"column": column, "y": tf.identity(y, "result")})
    save(folder, *model, [{"flag": flag, "x": [1.0, 2.0]} for flag in (True, False)], [])


def tf1_loops(folder: Path) -> None:
    with tf1_graph():
        x = tf.placeholder(tf.float32, [None, 2], "x")
        rate = tf.Variable(0.5, name="rate", use_resource=False)
        count = tf.shape(x)[0]
        rows = tf.TensorArray(tf.float32, count).unstack(x)

        def outer(i: tf.Tensor, results: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            row = rows.read(i)

            def inner(j: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                return j + 1, tf.cond(tf.equal(j % 2, 0), lambda: y * rate + row, lambda: tf.tanh(y))

            return i + 1, results.write(i, tf.while_loop(lambda j, _: j < i, inner, (0, row))[1])

        steps, results = tf.while_loop(lambda i, _: i < count, outer, (0, tf.TensorArray(tf.float32, count)))
        model = ({"x": x}, {"y": results.stack(), "steps": steps})
    save(folder, *model, [{"x": floats(length, 2)} for length in (1, 5)], [])


FIXTURES = [tf1_dense, tf1_cond, tf1_loops]
