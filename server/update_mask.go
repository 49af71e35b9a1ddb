package server

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/publish"
)

// setters copies each changeable field of a resource into its settings, by the field's name.
type setters[Settings any, Resource proto.Message] map[string]func(*Settings, Resource)

func (s setters[Settings, Resource]) all(resource Resource) (settings Settings) {
	for _, set := range s {
		set(&settings, resource)
	}
	return settings
}

// masked returns the edit that copies the fields in the mask, or those that are set if it is empty.
func (s setters[Settings, Resource]) masked(resource Resource, mask *fieldmaskpb.FieldMask) (func(*Settings), error) {
	paths := mask.GetPaths()
	if len(paths) == 0 {
		resource.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
			if s[string(field.Name())] != nil {
				paths = append(paths, string(field.Name()))
			}
			return true
		})
	}
	for _, path := range paths {
		if s[path] == nil {
			return nil, problem.InvalidArgument.Errorf("update_mask names %q, which cannot be changed; these can: %s",
				publish.Clip(path, 64), strings.Join(slices.Sorted(maps.Keys(s)), ", "))
		}
	}
	return func(settings *Settings) {
		for _, path := range paths {
			s[path](settings, resource)
		}
	}, nil
}
