"""Publishes to Waybill, or receives and acks, without ever taking doubt for a refusal."""

import os
import sys
import time
from datetime import UTC, datetime
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import grpc
from google.protobuf.duration_pb2 import Duration

from waybill.v1 import results_pb2 as results
from waybill.v1 import subscriber_pb2 as subscriber
from waybill.v1.message_pb2 import Message
from waybill.v1.publisher_pb2 import PublishRequest
from waybill.v1.publisher_pb2_grpc import PublisherServiceStub
from waybill.v1.subscriber_pb2_grpc import SubscriberServiceStub

TIMEOUT_SECONDS = 10
PAUSES_SECONDS = (0, 0.2, 0.4, 0.8, 1.6)  # One before each attempt.

# Only these statuses prove that a call did nothing. Any other, even UNAVAILABLE, can follow a stored write.
TURNED_AWAY = {
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNIMPLEMENTED,
}


class Verdict(IntEnum):
    """The values are exit statuses."""

    DONE = 0
    REJECTED = 3
    AMBIGUOUS = 4


class Outcome(NamedTuple):
    verdict: Verdict
    detail: str


def publish(stub: PublisherServiceStub, topic: str, message: Message) -> Outcome:
    """Every attempt has the same id and content, so the topic keeps at most one copy."""
    request = PublishRequest(topic=topic, message=message)
    cause, retry_after = "", 0.0
    for pause in PAUSES_SECONDS:
        time.sleep(max(pause, retry_after))
        started = datetime.now(UTC)
        try:
            result = stub.Publish(request, timeout=TIMEOUT_SECONDS).result
        except grpc.RpcError as error:
            cause = error.code().name
            if error.code() in TURNED_AWAY:
                break
            if not request.HasField("unresolved_since"):
                request.unresolved_since.FromDatetime(started)
            continue

        if result.completion == results.PUBLISH_COMPLETION_CONFIRMED:
            position = result.position
            suffix = " (duplicate)" if position.duplicate else ""
            return Outcome(Verdict.DONE, f"CONFIRMED at sequence {position.sequence}{suffix}")
        cause, retry_after = result.failure.code, result.failure.retry_after.ToMilliseconds() / 1000
        if result.completion == results.PUBLISH_COMPLETION_REJECTED:
            # The server was told of any doubt, so its refusal covers the earlier attempts too.
            request.ClearField("unresolved_since")
        elif result.HasField("unresolved_since"):
            request.unresolved_since.CopyFrom(result.unresolved_since)
        elif not request.HasField("unresolved_since"):
            request.unresolved_since.FromDatetime(started)
        if result.failure.advice != results.RETRY_ADVICE_SAME_ID:
            break

    if request.HasField("unresolved_since"):
        since = request.unresolved_since.ToJsonString()
        return Outcome(Verdict.AMBIGUOUS, f"AMBIGUOUS {cause}, unresolved since {since}")
    return Outcome(Verdict.REJECTED, f"REJECTED {cause}")


def ack(stub: SubscriberServiceStub, receipt: str) -> Outcome:
    """The server is not told of earlier attempts to settle, so the doubt is kept here."""
    settlement = subscriber.Settlement(receipt=receipt, action=subscriber.SETTLEMENT_ACTION_ACK)
    request = subscriber.SettleRequest(settlements=[settlement])
    cause, retry_after, in_doubt = "", 0.0, False
    for pause in PAUSES_SECONDS:
        time.sleep(max(pause, retry_after))
        try:
            (result,) = stub.Settle(request, timeout=TIMEOUT_SECONDS).results
        except grpc.RpcError as error:
            cause = error.code().name
            if error.code() in TURNED_AWAY:
                break
            in_doubt = True
            continue

        if result.completion == results.SETTLEMENT_COMPLETION_SETTLED:
            return Outcome(Verdict.DONE, "SETTLED")
        cause, retry_after = result.failure.code, result.failure.retry_after.ToMilliseconds() / 1000
        if result.completion != results.SETTLEMENT_COMPLETION_REJECTED:
            in_doubt = True
        elif cause == "ALREADY_SETTLED":
            # Another action ended the delivery. RECEIPT_STALE proves no such thing: an earlier ack may
            # have taken effect before the receipt went stale.
            in_doubt = False
        if result.failure.advice != results.RETRY_ADVICE_SAME_ID:
            break

    verdict = Verdict.AMBIGUOUS if in_doubt else Verdict.REJECTED
    return Outcome(verdict, f"{verdict.name} {cause}")


def receive(stub: SubscriberServiceStub, subscription: str) -> Outcome:
    """If the response is lost, the message comes again when its lease ends."""
    request = subscriber.ReceiveRequest(subscription=subscription, wait=Duration(seconds=2))
    deliveries = stub.Receive(request, timeout=TIMEOUT_SECONDS).deliveries
    if not deliveries:
        return Outcome(Verdict.DONE, "nothing to receive")
    message = deliveries[0].message
    # Do the work here, before the ack, and make it safe to repeat.
    print(f"received {message.id!r}: {len(message.data)} bytes", flush=True)
    return ack(stub, deliveries[0].receipt)


def connect() -> grpc.Channel:
    address = os.environ.get("WAYBILL_SERVER") or "127.0.0.1:7600"
    ca_file, token = os.environ.get("WAYBILL_CA"), os.environ.get("WAYBILL_TOKEN")
    if not ca_file:
        if token:
            sys.exit("WAYBILL_TOKEN needs WAYBILL_CA, so that the token is encrypted")
        return grpc.insecure_channel(address)
    credentials = grpc.ssl_channel_credentials(Path(ca_file).read_bytes())
    if token:
        bearer = grpc.access_token_call_credentials(token)
        credentials = grpc.composite_channel_credentials(credentials, bearer)
    return grpc.secure_channel(address, credentials)


def main() -> int:
    with connect() as channel:
        match sys.argv[1:]:
            case ["publish", topic, message_id, text]:
                message = Message(id=message_id, data=text.encode())
                outcome = publish(PublisherServiceStub(channel), topic, message)
            case ["receive", subscription]:
                outcome = receive(SubscriberServiceStub(channel), subscription)
            case _:
                print("usage: publish TOPIC ID TEXT | receive SUBSCRIPTION", file=sys.stderr)
                return 2
    print(outcome.detail)
    return outcome.verdict


if __name__ == "__main__":
    sys.exit(main())
