// Package manual holds the README, the docs and the systemd units to what they say.
package manual
