package stored

import "google.golang.org/protobuf/encoding/protowire"

// These write single fields, for the records that are encoded by hand because there is one for each message.
// Like generated code, they leave out zero values.

// AppendNumber writes a varint field.
func AppendNumber(out []byte, field protowire.Number, value uint64) []byte {
	if value == 0 {
		return out
	}
	return protowire.AppendVarint(protowire.AppendTag(out, field, protowire.VarintType), value)
}

// AppendFixed writes a fixed64 or sfixed64 field.
func AppendFixed(out []byte, field protowire.Number, value uint64) []byte {
	if value == 0 {
		return out
	}
	return protowire.AppendFixed64(protowire.AppendTag(out, field, protowire.Fixed64Type), value)
}

// AppendText writes a string or bytes field. It does not check that a string is UTF-8.
func AppendText[Text string | []byte](out []byte, field protowire.Number, text Text) []byte {
	if len(text) == 0 {
		return out
	}
	return append(AppendLength(out, field, len(text)), text...)
}

// AppendLength begins a field whose content the caller appends. It is written even if that is empty.
func AppendLength(out []byte, field protowire.Number, length int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(out, field, protowire.BytesType), uint64(length))
}
