// Package rpc carries the calls of package wire over TCP.
//
// A connection carries one call at a time, and a [Pool] keeps as many as there
// are callers. The caller's goroutine writes the request and reads the reply,
// and the goroutine that reads a request on the server runs its handler. Waking
// another goroutine would be the largest cost of a small call, and this way a
// slow call never holds up a quick one.
//
// # Frames
//
// A request and a reply are each one frame. Numbers are little-endian.
//
//	2 bytes  tag: the wire.Op of a request, the wire.Code of a reply
//	4 bytes  length of the header, at most wire.MaxHeader
//	4 bytes  length of the payload, at most wire.MaxPayload
//	header   a Protocol Buffers message, or the text of a failure
//	payload  raw bytes
//
// A frame that breaks these rules ends its connection.
//
// # Handshake
//
// Each side opens with eight bytes: "pfs\r\n", two of protocol version, and one
// that is 1 if it insists on TLS. If either does, TLS 1.3 starts. Three frames
// follow: wire.Challenge, wire.Hello and wire.Welcome. The last two carry an
// HMAC, under the key, of all that was said so far and of a value exported from
// the TLS session. That value, and not the certificate, is what shows that
// nobody sits in between. Without TLS the key is proved, but later frames are
// neither hidden nor signed.
package rpc
