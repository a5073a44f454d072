package wire

// Activity is the metadata server's method that tells how busy everyone is.
var Activity = Method[*ActivityRequest, *ActivityReply]{170, "activity"}

// Metered reports whether a method counts as work. The others wait on purpose, or
// only watch, so they would make an idle cluster seem busy and slow.
func (op Op) Metered() bool {
	return op != Poll.Op && op != Beat.Op && op != SetLock.Op && op != PullJob.Op && op != Activity.Op && op != Relay.Op
}

// MovesFileData reports whether a method's payload, if it has one, counts as bytes
// that were read or written. The log of the metadata does not.
func (op Op) MovesFileData() bool { return op != AppendLog.Op }
