package server

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
)

// failureHost returns the name that was given, or else one for this machine.
//
// Every user sees it, so it is a keyed hash of the machine id, which is a secret. The
// host's name is no part of it: while the servers of a renamed host restarted one by
// one, they would pass for two machines, and be given both copies of a file.
func failureHost(given string) (string, error) {
	if given = strings.TrimSpace(given); given != "" {
		return given, nil
	}
	text, _ := os.ReadFile("/etc/machine-id")
	id := strings.TrimSpace(string(text))
	if id == "" || id == "uninitialized" { // as in many containers
		return os.Hostname()
	}
	hash := hmac.New(sha256.New, []byte(id))
	hash.Write([]byte("pfs failure domain"))
	return fmt.Sprintf("host-%x", hash.Sum(nil)[:4]), nil
}
