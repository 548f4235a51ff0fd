import line
import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
parts = strategy.num_replicas_in_sync
x, y = line.points(strategy.cluster_resolver.task_id, parts)
with strategy.scope():
    slope, offset = (tf.Variable(0.0, aggregation=tf.VariableAggregation.MEAN) for _ in range(2))


def step():
    error = slope * x + offset - y
    slope.assign_sub(0.2 * tf.reduce_mean(error * x))
    offset.assign_sub(0.2 * tf.reduce_mean(error))


train = tf.function(lambda: strategy.run(step))
for _ in range(100):
    train()
line.announce(slope.numpy(), offset.numpy(), parts)
