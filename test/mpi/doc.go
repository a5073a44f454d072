// Package mpi tests Open MPI's components and ROMIO's hints, with real jobs of
// four ranks over two mounts. The jobs are in testdata, and check themselves.
//
// Each runs with the Open MPI on PATH, with the same under the address and
// undefined-behaviour sanitizers if PFS_TEST_LONG is set, and with the Open MPI 5 in
// the folder that PFS_TEST_OPENMPI5 names. The script openmpi5 makes such a folder.
package mpi
