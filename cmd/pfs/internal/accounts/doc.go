// Package accounts looks up this machine's users and groups, by name or by number.
package accounts
