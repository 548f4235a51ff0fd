import line
import tensorflow as tf

resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
if resolver.task_type != "chief":
    tf.distribute.Server(
        resolver.cluster_spec(), job_name=resolver.task_type, task_index=resolver.task_id
    ).join()

strategy = tf.distribute.ParameterServerStrategy(resolver)
with strategy.scope():
    slope, offset = tf.Variable(0.0), tf.Variable(0.0)
assert "/job:ps" in slope.device


@tf.function
def step(x, y):
    error = slope * x + offset - y
    slope.assign_sub(0.2 * tf.reduce_mean(error * x))
    offset.assign_sub(0.2 * tf.reduce_mean(error))


coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
for number in range(200):
    coordinator.schedule(step, args=tuple(map(tf.constant, line.points(number % 2, 2))))
coordinator.join()
line.announce(slope.numpy(), offset.numpy(), resolver.cluster_spec().num_tasks("worker"))
