package process

import "strconv"

// Capable reports whether a thread that has made a request with that uid has a capability in
// this process's user namespace. If /proc does not show the thread, root is taken to have all
// capabilities and others none.
func Capable(tid, uid uint32, capability int) bool {
	s, err := readStatus(tid)
	if err != nil {
		return uid == 0
	}
	effective, _ := s.field("CapEff")
	set, err := strconv.ParseUint(effective, 16, 64)
	return err == nil && set&(1<<capability) != 0 && sharesUserNamespace(tid)
}
