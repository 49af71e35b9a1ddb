// Package subscriptions holds the acceptance tests of receiving and settling, which go through gRPC.
package subscriptions
