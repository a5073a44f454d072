// Package backups has the command pfs backup, which makes, lists and extracts backups.
package backups
