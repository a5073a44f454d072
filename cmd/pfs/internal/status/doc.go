// Package status has the commands pfs status and pfs df.
package status
