// Stores two bases and computes an MSM, with stock grpc-go and the .proto files alone.
//
//	go generate   # needs protoc
//	go run . 127.0.0.1:7400
package main

//go:generate sh generate.sh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/big"
	"os"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "example/bucketworks/v1"
)

const (
	// A scalar of BN254, or a coordinate of a point of its G1.
	wordBytes = 32
	// Data may be cut anywhere, and pieces of this size are fastest.
	pieceBytes = 1 << 20
)

// words lays numbers end to end in big-endian words. That is the BE encoding of scalars and, with x
// before y, the EVM encoding of points.
func words(numbers ...int64) []byte {
	data := make([]byte, wordBytes*len(numbers))
	for i, number := range numbers {
		big.NewInt(number).FillBytes(data[wordBytes*i : wordBytes*(i+1)])
	}
	return data
}

// call sends the requests and returns the reply. If the server refuses early, Send returns io.EOF
// and the reason comes with the reply.
func call[Request, Reply any](stream grpc.ClientStreamingClient[Request, Reply], requests []*Request) (*Reply, error) {
	for _, request := range requests {
		if err := stream.Send(request); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return stream.CloseAndRecv()
}

// upload stores points of BN254 G1, and returns their id.
func upload(ctx context.Context, connection *grpc.ClientConn, points []byte) (string, error) {
	header := &pb.UploadHeader{Points: &pb.Points{
		Group:    "bn254-g1",
		Encoding: pb.PointEncoding_POINT_ENCODING_EVM,
		Count:    uint64(len(points) / (2 * wordBytes)),
	}}
	requests := []*pb.UploadBasesRequest{{Part: &pb.UploadBasesRequest_Header{Header: header}}}
	for piece := range slices.Chunk(points, pieceBytes) {
		requests = append(requests, &pb.UploadBasesRequest{Part: &pb.UploadBasesRequest_Points{Points: piece}})
	}
	stream, err := pb.NewBasesServiceClient(connection).UploadBases(ctx)
	if err != nil {
		return "", err
	}
	reply, err := call(stream, requests)
	return reply.GetBases().GetId(), err
}

// compute returns the sum of each scalar times its base.
func compute(ctx context.Context, connection *grpc.ClientConn, nameOrID string, scalars []byte) ([]byte, error) {
	header := &pb.ComputeHeader{
		Vectors: []*pb.ScalarVector{{
			Encoding: pb.ScalarEncoding_SCALAR_ENCODING_BE,
			Count:    uint64(len(scalars) / wordBytes),
		}},
		Msms: []*pb.Msm{{
			Source:         &pb.Msm_Bases{Bases: nameOrID},
			OutputEncoding: pb.PointEncoding_POINT_ENCODING_EVM,
		}},
	}
	requests := []*pb.ComputeRequest{{Part: &pb.ComputeRequest_Header{Header: header}}}
	for piece := range slices.Chunk(scalars, pieceBytes) {
		requests = append(requests, &pb.ComputeRequest{Part: &pb.ComputeRequest_Scalars{Scalars: piece}})
	}
	stream, err := pb.NewMsmServiceClient(connection).Compute(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := call(stream, requests)
	if err != nil {
		return nil, err
	}
	return reply.Results[0].Point, nil
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: go run . HOST:PORT")
	}
	connection, err := grpc.NewClient(os.Args[1], grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()

	// The generator (1, 2), twice.
	key, err := upload(context.Background(), connection, words(1, 2, 1, 2))
	if err != nil {
		log.Fatal(err)
	}
	sum, err := compute(context.Background(), connection, key, words(2, 3))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(new(big.Int).SetBytes(sum[:wordBytes]), new(big.Int).SetBytes(sum[wordBytes:]))
}
