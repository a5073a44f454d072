// Package keys has the commands pfs keygen and pfs key.
package keys
