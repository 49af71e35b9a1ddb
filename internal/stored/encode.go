package stored

import "google.golang.org/protobuf/proto"

// Encode marshals a record, and gives nil for an empty one.
func Encode(record proto.Message) []byte { return Append(nil, record) }

// Append marshals a record onto data. That fails only for text that is not UTF-8, which no request can
// carry this far. It panics then, because storing part of a decision would be worse than stopping.
func Append(data []byte, record proto.Message) []byte {
	data, err := proto.MarshalOptions{}.MarshalAppend(data, record)
	if err != nil {
		panic("encode a stored record: " + err.Error())
	}
	return data
}
