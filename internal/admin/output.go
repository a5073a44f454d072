package admin

import (
	"bufio"
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
)

// ReadOutput reads all the output of a command, whose messages are of type M.
func ReadOutput[M any, P interface {
	*M
	proto.Message
}](output io.Reader) (list []P, err error) {
	for in := bufio.NewReader(output); ; {
		message := P(new(M))
		if err := protodelim.UnmarshalFrom(in, message); errors.Is(err, io.EOF) {
			return list, nil
		} else if err != nil {
			return nil, err
		}
		list = append(list, message)
	}
}
