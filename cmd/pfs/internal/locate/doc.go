// Package locate finds the cluster that a command means, from its paths, its flags and
// the current folder, and connects to its metadata server.
package locate
