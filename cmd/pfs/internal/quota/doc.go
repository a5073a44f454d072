// Package quota has the command pfs quota.
package quota
