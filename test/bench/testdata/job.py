"""job.py NOISE CALL CALLS SECONDS WRITE1 WRITE2 READ1 READ2: four ranks write a file in each way, and read it back.

Each file holds NOISE over and over. The ranks together move CALL bytes in a call, CALLS times or until SECONDS are up.
They write through one pair of folders and read through the other. Rank 0 prints a line of JSON for each file.
"""
import ctypes
import json
import os
import sys

import h5py
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
RANKS, PIECE, SIDE = 4, 1024, 256
CALL, CALLS, SECONDS = int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])
WRITERS, READERS = sys.argv[5:7], sys.argv[7:9]


class Plain:
    """Plain is an MPI file in which the ranks' pieces take turns. A gap follows each piece."""

    start = 0

    def __init__(self, piece, collective, gap=0):
        self.piece, self.collective, self.gap = piece, collective, gap

    def share(self, data):
        return data.reshape(-1, RANKS, self.piece)[:, world.rank].flatten()

    def open(self, name, writes):
        self.file = MPI.File.Open(world, name, MPI.MODE_CREATE | MPI.MODE_WRONLY if writes else MPI.MODE_RDONLY)
        if writes and self.gap:  # past the end of a file, ROMIO fills gaps with whatever its buffer holds
            self.file.Set_size(CALLS * CALL // self.piece * (self.piece + self.gap))
        if self.piece < CALL // RANKS:
            turn = self.piece + self.gap
            view = MPI.BYTE.Create_contiguous(self.piece).Create_resized(0, RANKS * turn).Commit()
            self.file.Set_view(world.rank * turn, MPI.BYTE, view)
            self.offset = lambda call: call * CALL // RANKS
        else:
            self.offset = lambda call: call * CALL + world.rank * self.piece

    def write(self, call, data):
        (self.file.Write_at_all if self.collective else self.file.Write_at)(self.offset(call), data)

    def read(self, call, data):
        (self.file.Read_at_all if self.collective else self.file.Read_at)(self.offset(call), data)

    def sync(self):
        self.file.Sync()

    def close(self):
        self.file.Close()


class Array:
    """Array is an HDF5 file with a 3D array of 8-byte numbers. A rank has a quarter of each plane."""

    gap = 0

    def __init__(self, collective, individual=False):
        self.transfer = h5py.h5p.create(h5py.h5p.DATASET_XFER)
        self.transfer.set_dxpl_mpio(h5py.h5fd.MPIO_COLLECTIVE if collective else h5py.h5fd.MPIO_INDEPENDENT)
        if individual:  # h5py has no name for this function, nor for H5FD_MPIO_INDIVIDUAL_IO
            hdf5 = ctypes.CDLL(h5py.h5p.__file__)
            assert hdf5.H5Pset_dxpl_mpio_collective_opt(ctypes.c_int64(self.transfer.id), 1) >= 0
        self.shape = CALL // (8 * SIDE * SIDE), SIDE // 2, SIDE // 2
        self.corner = world.rank // 2 * SIDE // 2, world.rank % 2 * SIDE // 2

    def share(self, data):
        y, x = self.corner
        return data.view("u8").reshape(-1, SIDE, SIDE)[:, y : y + SIDE // 2, x : x + SIDE // 2].copy()

    def open(self, name, writes):
        self.file = h5py.File(name, "w" if writes else "r", driver="mpio", comm=world)
        if writes:
            self.file.create_dataset("array", (CALLS * self.shape[0], SIDE, SIDE), "u8", track_times=False)
        self.dataset = self.file["array"].id
        self.start = self.dataset.get_offset()

    def spaces(self, call):
        slab = self.dataset.get_space()
        slab.select_hyperslab((call * self.shape[0], *self.corner), self.shape)
        return h5py.h5s.create_simple(self.shape), slab

    def write(self, call, data):
        self.dataset.write(*self.spaces(call), data, dxpl=self.transfer)

    def read(self, call, data):
        self.dataset.read(*self.spaces(call), data, dxpl=self.transfer)

    def sync(self):
        self.file.flush()  # calls MPI_File_sync

    def close(self):
        self.file.close()


def timed(move, buffers, finish=lambda: None):
    """Returns how many of the buffers were moved, and their bytes with the seconds that the last rank took."""
    world.Barrier()
    began = MPI.Wtime()
    for call, data in enumerate(buffers):
        move(call, data)
        in_calls = world.allreduce(MPI.Wtime() - began, MPI.MAX)
        if in_calls > SECONDS:
            break
    finish()
    in_all = world.allreduce(MPI.Wtime() - began, MPI.MAX)
    return call + 1, {"Bytes": (call + 1) * CALL, "Seconds": in_all, "CallSeconds": in_calls}


def measure(name, file, noise, period):
    sent = [file.share(noise[call * CALL % period :][:CALL]) for call in range(CALLS)]
    os.chdir(WRITERS[world.rank % 2])
    file.open(name, writes=True)
    written, writes = timed(file.write, sent, file.sync)
    file.close()

    got = [~data for data in sent[:written]]
    os.chdir(READERS[world.rank % 2])
    file.open(name, writes=False)
    read, reads = timed(file.read, got)
    file.close()
    if not all(map(numpy.array_equal, got[:read], sent)):
        sys.exit(f"rank {world.rank} has read wrong data from {name}")
    return {"File": name, "Start": file.start, "Gap": file.gap, "Write": writes, "Read": reads}


def main():
    noise = numpy.fromfile(sys.argv[1], "u1")
    endless = numpy.resize(noise, noise.size + CALL)
    for name, file in {
        "Independent sparse": Plain(PIECE, collective=False, gap=7 * PIECE),
        "Independent strided": Plain(PIECE, collective=False),
        "Collective strided": Plain(PIECE, collective=True),
        "Contiguous": Plain(CALL // RANKS, collective=False),
        "HDF5 independent": Array(collective=False),
        "HDF5 individual": Array(collective=True, individual=True),
        "HDF5 collective": Array(collective=True),
    }.items():
        result = measure(name, file, endless, noise.size)
        if world.rank == 0:
            print(json.dumps(result), flush=True)


main()
