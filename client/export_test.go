package client

// InCluster is the part of Resolve that needs no mount.
var InCluster = inCluster

// Messages returns the number of requests sent so far to the metadata server and
// to the I/O servers.
func (c *Client) Messages() (meta, data uint64) { return c.engine.Messages() }
