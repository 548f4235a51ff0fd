import os

import line
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
x, y = line.points(world.rank, world.size)
weights = numpy.zeros(2)
for _ in range(100):
    error = weights[0] * x + weights[1] - y
    weights -= 0.2 * world.allreduce(numpy.array([(error * x).mean(), error.mean()])) / world.size
hosts = world.gather(os.uname().nodename)
if world.rank == 0:
    line.announce(*weights, len(set(hosts)))
