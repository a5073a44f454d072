package socket

import "net"

// Duplex returns a copy of the connection that can be read and written at the same time. From
// then on c is only good for closing, which is still needed, and which ends the copy's reads.
func (c *Conn) Duplex() (net.Conn, error) { return net.FileConn(c.file) }
