// Package layouts has the commands pfs layout and pfs migrate.
package layouts
