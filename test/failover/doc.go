// Package failover tests metadata servers that share a PostgreSQL database, with
// real processes and mounts.
package failover
