"""slabs.py DIR1 DIR2: ranks write column slabs of an HDF5 file, and all read it back."""
import os
import sys

import h5py
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
os.chdir(sys.argv[1 + world.rank % 2])
ROWS, WIDTH = 120, 77
columns = slice(world.rank * WIDTH, (world.rank + 1) * WIDTH)


def verify(file, want):
    for name in "collective", "independent", "chunked":
        assert numpy.array_equal(file[name][:], want), f"rank {world.rank}: {name} differs"


# The second round replaces the file of the first.
for version in range(2):
    want = numpy.random.default_rng(version).random((ROWS, WIDTH * world.size))
    with h5py.File("slabs.h5", "w", driver="mpio", comm=world) as file:
        for name, chunks in ("collective", None), ("chunked", (50, 100)):
            dataset = file.create_dataset(name, want.shape, "f8", chunks=chunks)
            with dataset.collective:
                dataset[:, columns] = want[:, columns]
        file.create_dataset("independent", want.shape, "f8")[:, columns] = want[:, columns]
    world.Barrier()
    with h5py.File("slabs.h5", "r", driver="mpio", comm=world) as file:
        verify(file, want)

    # The serial driver takes a flock that must not wait, right after another rank's close.
    for turn in range(world.size):
        world.Barrier()
        if turn == world.rank:
            with h5py.File("slabs.h5", "r+") as file:
                verify(file, want)
    world.Barrier()
