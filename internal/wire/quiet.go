package wire

// FindQuiet is the metadata server's method by which a mount learns that files have stopped growing.
var FindQuiet = Method[*FindQuietRequest, *FindQuietReply]{63, "find-quiet"}

// MaxKnownSizes bounds the files of one such request.
const MaxKnownSizes = 256
