"""DeBERTa's scores between content and relative position, without a gather for each pair.

H heads of width d, and R rows of W slots. Each token is scored against all 2W + 1 distances, and
its W keys are then a run of neighbouring columns, one further left for each later token.
"""

import numpy as np
import tensorflow as tf

from apps.deberta.config import Model
from shared.tf import attention


def buckets(distances: np.ndarray, model: Model) -> np.ndarray:
    """Exact up to half of position_buckets, and logarithmic beyond."""
    if model.position_buckets <= 0:
        return distances
    middle = model.position_buckets // 2
    far = np.maximum(np.abs(distances), middle)
    share = np.log(far / middle) / np.log((model.max_position_embeddings - 1) / middle)
    bucket = np.sign(distances) * (middle + np.ceil(share * (middle - 1)).astype(int))
    return np.where(far > middle, bucket, distances)


def table_rows(model: Model, longest: int, width: tf.Tensor) -> tf.Tensor:
    """[2W + 1]: the row of the table for each distance from -W to W, query minus key."""
    rows = buckets(np.arange(-longest, longest + 1), model) + model.span
    rows = tf.constant(rows.clip(0, 2 * model.span - 1), tf.int32)
    return rows[longest - width : longest + width + 1]


def scores(content: tf.Tensor, by_distance: tf.Tensor) -> tf.Tensor:
    """[H, R, W, d] and [2W + 1, H * d] to [H, R, W, W]: [.., i, j] uses entry W + j - i."""
    heads, depth = content.shape[0], content.shape[3]
    rows, width = tf.shape(content)[1], tf.shape(content)[2]
    by_head = tf.transpose(tf.reshape(by_distance, [-1, heads, depth]), [1, 0, 2])
    all_distances = tf.matmul(tf.reshape(content, [heads, -1, depth]), by_head, transpose_b=True)
    # Cut into runs of W, a row's [W, 2W + 1] scores have token i's keys as run 2i + 1.
    runs, squares = 2 * width + 1, tf.range(heads * rows)[:, None]
    wanted = squares * runs + 2 * tf.range(width) + 1
    run = tf.range(runs)
    taken_by = tf.where(run % 2 == 1, squares * width + run // 2, tf.size(wanted))
    chosen = attention.move(tf.reshape(all_distances, [-1, width]), wanted, taken_by)
    return tf.reshape(chosen, [heads, rows, width, width])
