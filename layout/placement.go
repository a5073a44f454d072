package layout

// A Placement says where a file's data is at one moment. Healing, a drain or a
// rebalance changes it.
type Placement struct {
	// Inline is set while the content lives beside the inode, and the objects are empty.
	Inline bool `json:"inline"`
	// Servers has, for each object, the servers with a current copy. The first
	// one serves the reads.
	Servers [][]ServerID `json:"servers"`
	// Parity is zero unless the file has parity. ParityServers is then as Servers, for the objects of that.
	Parity        Parity       `json:"parity,omitzero"`
	ParityServers [][]ServerID `json:"parity_servers,omitempty"`
}
