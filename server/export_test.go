package server

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// RegisteredMethods is by full name.
func RegisteredMethods() map[string]grpc.MethodInfo {
	methods := map[string]grpc.MethodInfo{}
	for name, service := range New(Options{}).grpc.GetServiceInfo() {
		for _, method := range service.Methods {
			methods["/"+name+"/"+method.Name] = method
		}
	}
	return methods
}

func RuledMethods() []string { return slices.Collect(maps.Keys(rules)) }

func IsLogged(method string) bool { return rules[method].audited }

// MissingFields lists the fields that a method's rule names and its request lacks.
func MissingFields(method string, request proto.Message) (missing []string) {
	for _, need := range rules[method].needs {
		if _, found := need.nameIn(request); !found {
			missing = append(missing, need.field)
		}
	}
	return missing
}

// Guarded does what is done for a unary call before and after its handler.
func (s *Server) Guarded(ctx context.Context, info *grpc.UnaryServerInfo, request any, handler grpc.UnaryHandler) (any, error) {
	ctx, err := s.authenticate(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	return s.guardUnary(ctx, request, info, handler)
}
