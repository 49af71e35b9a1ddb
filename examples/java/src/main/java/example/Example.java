package example;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.protobuf.ByteString;
import com.google.protobuf.Duration;
import com.google.protobuf.TextFormat;
import com.google.protobuf.Timestamp;
import io.grpc.Channel;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.io.File;
import java.io.IOException;
import java.time.Instant;
import java.util.List;
import java.util.Set;
import waybill.v1.Failure;
import waybill.v1.Message;
import waybill.v1.PublishCompletion;
import waybill.v1.PublishRequest;
import waybill.v1.PublishResult;
import waybill.v1.PublisherServiceGrpc;
import waybill.v1.ReceiveRequest;
import waybill.v1.RetryAdvice;
import waybill.v1.SettleRequest;
import waybill.v1.Settlement;
import waybill.v1.SettlementAction;
import waybill.v1.SettlementCompletion;
import waybill.v1.SettlementResult;
import waybill.v1.SubscriberServiceGrpc;

/** Publishes to Waybill, or receives and acks, without ever taking doubt for a refusal. */
public final class Example {
  private static final int TIMEOUT_SECONDS = 10;
  // One before each attempt.
  private static final List<Integer> PAUSES_MILLIS = List.of(0, 200, 400, 800, 1600);

  // Only these statuses prove that a call did nothing. Any other, even UNAVAILABLE, can follow a
  // stored write.
  private static final Set<Status.Code> TURNED_AWAY =
      Set.of(
          Status.Code.INVALID_ARGUMENT,
          Status.Code.UNAUTHENTICATED,
          Status.Code.PERMISSION_DENIED,
          Status.Code.UNIMPLEMENTED);

  record Outcome(int exitStatus, String text) {
    static Outcome done(String text) {
      return new Outcome(0, text);
    }

    static Outcome rejected(String cause) {
      return new Outcome(3, "REJECTED " + cause);
    }

    static Outcome ambiguous(String cause) {
      return new Outcome(4, "AMBIGUOUS " + cause);
    }
  }

  private Example() {}

  /** Every attempt has the same id and content, so the topic keeps at most one copy. */
  static Outcome publish(Channel channel, String topic, Message message)
      throws InterruptedException {
    var stub = PublisherServiceGrpc.newBlockingStub(channel);
    var request = PublishRequest.newBuilder().setTopic(topic).setMessage(message);
    var failure = Failure.getDefaultInstance();
    var cause = "";
    for (int pause : PAUSES_MILLIS) {
      sleep(pause, failure);
      Timestamp since = request.hasUnresolvedSince() ? request.getUnresolvedSince() : now();
      PublishResult result;
      try {
        result =
            stub.withDeadlineAfter(TIMEOUT_SECONDS, SECONDS).publish(request.build()).getResult();
      } catch (StatusRuntimeException e) {
        cause = e.getStatus().getCode().name();
        if (TURNED_AWAY.contains(e.getStatus().getCode())) {
          break;
        }
        request.setUnresolvedSince(since);
        continue;
      }

      if (result.getCompletion() == PublishCompletion.PUBLISH_COMPLETION_CONFIRMED) {
        var position = result.getPosition();
        var suffix = position.getDuplicate() ? " (duplicate)" : "";
        return Outcome.done("CONFIRMED at sequence " + position.getSequence() + suffix);
      }
      failure = result.getFailure();
      cause = failure.getCode();
      if (result.getCompletion() == PublishCompletion.PUBLISH_COMPLETION_REJECTED) {
        // The server was told of any doubt, so its refusal covers the earlier attempts too.
        request.clearUnresolvedSince();
      } else {
        request.setUnresolvedSince(
            result.hasUnresolvedSince() ? result.getUnresolvedSince() : since);
      }
      if (failure.getAdvice() != RetryAdvice.RETRY_ADVICE_SAME_ID) {
        break;
      }
    }
    if (request.hasUnresolvedSince()) {
      Timestamp since = request.getUnresolvedSince();
      var instant = Instant.ofEpochSecond(since.getSeconds(), since.getNanos());
      return Outcome.ambiguous(cause + ", unresolved since " + instant);
    }
    return Outcome.rejected(cause);
  }

  /** The server is not told of earlier attempts to settle, so the doubt is kept here. */
  static Outcome ack(Channel channel, String receipt) throws InterruptedException {
    var stub = SubscriberServiceGrpc.newBlockingStub(channel);
    var settlement =
        Settlement.newBuilder()
            .setReceipt(receipt)
            .setAction(SettlementAction.SETTLEMENT_ACTION_ACK);
    var request = SettleRequest.newBuilder().addSettlements(settlement).build();
    var failure = Failure.getDefaultInstance();
    var cause = "";
    var inDoubt = false;
    for (int pause : PAUSES_MILLIS) {
      sleep(pause, failure);
      SettlementResult result;
      try {
        result = stub.withDeadlineAfter(TIMEOUT_SECONDS, SECONDS).settle(request).getResults(0);
      } catch (StatusRuntimeException e) {
        cause = e.getStatus().getCode().name();
        if (TURNED_AWAY.contains(e.getStatus().getCode())) {
          break;
        }
        inDoubt = true;
        continue;
      }

      if (result.getCompletion() == SettlementCompletion.SETTLEMENT_COMPLETION_SETTLED) {
        return Outcome.done("SETTLED");
      }
      failure = result.getFailure();
      cause = failure.getCode();
      if (result.getCompletion() != SettlementCompletion.SETTLEMENT_COMPLETION_REJECTED) {
        inDoubt = true;
      } else if (cause.equals("ALREADY_SETTLED")) {
        // Another action ended the delivery. RECEIPT_STALE proves no such thing: an earlier ack
        // may have taken effect before the receipt went stale.
        inDoubt = false;
      }
      if (failure.getAdvice() != RetryAdvice.RETRY_ADVICE_SAME_ID) {
        break;
      }
    }
    return inDoubt ? Outcome.ambiguous(cause) : Outcome.rejected(cause);
  }

  /** If the response is lost, the message comes again when its lease ends. */
  static Outcome receive(Channel channel, String subscription) throws InterruptedException {
    var wait = Duration.newBuilder().setSeconds(2);
    var request = ReceiveRequest.newBuilder().setSubscription(subscription).setWait(wait).build();
    var stub = SubscriberServiceGrpc.newBlockingStub(channel);
    var response = stub.withDeadlineAfter(TIMEOUT_SECONDS, SECONDS).receive(request);
    if (response.getDeliveriesCount() == 0) {
      return Outcome.done("nothing to receive");
    }
    var delivery = response.getDeliveries(0);
    // Do the work here, before the ack, and make it safe to repeat.
    var id = TextFormat.escapeBytes(delivery.getMessage().getIdBytes());
    System.out.printf("received '%s': %d bytes%n", id, delivery.getMessage().getData().size());
    return ack(channel, delivery.getReceipt());
  }

  private static void sleep(int pauseMillis, Failure failure) throws InterruptedException {
    Duration retryAfter = failure.getRetryAfter();
    long retryMillis = retryAfter.getSeconds() * 1000 + retryAfter.getNanos() / 1_000_000;
    Thread.sleep(Math.max(pauseMillis, retryMillis));
  }

  private static Timestamp now() {
    var now = Instant.now();
    return Timestamp.newBuilder().setSeconds(now.getEpochSecond()).setNanos(now.getNano()).build();
  }

  private static ManagedChannel connect() throws IOException {
    var address = System.getenv().getOrDefault("WAYBILL_SERVER", "127.0.0.1:7600");
    var caFile = System.getenv().getOrDefault("WAYBILL_CA", "");
    var token = System.getenv().getOrDefault("WAYBILL_TOKEN", "");
    if (caFile.isEmpty()) {
      if (!token.isEmpty()) {
        throw new IllegalArgumentException(
            "WAYBILL_TOKEN needs WAYBILL_CA, so that the token is encrypted");
      }
      return Grpc.newChannelBuilder(address, InsecureChannelCredentials.create()).build();
    }
    var headers = new Metadata();
    if (!token.isEmpty()) {
      var authorization = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
      headers.put(authorization, "Bearer " + token);
    }
    var tls = TlsChannelCredentials.newBuilder().trustManager(new File(caFile)).build();
    return Grpc.newChannelBuilder(address, tls)
        .intercept(MetadataUtils.newAttachHeadersInterceptor(headers))
        .build();
  }

  /** Runs one command, and exits with its outcome's status. */
  public static void main(String[] args) throws IOException, InterruptedException {
    ManagedChannel channel = connect();
    Outcome outcome;
    try {
      if (args.length == 4 && args[0].equals("publish")) {
        var message = Message.newBuilder().setId(args[2]).setData(ByteString.copyFromUtf8(args[3]));
        outcome = publish(channel, args[1], message.build());
      } else if (args.length == 2 && args[0].equals("receive")) {
        outcome = receive(channel, args[1]);
      } else {
        outcome = new Outcome(2, "usage: publish TOPIC ID TEXT | receive SUBSCRIPTION");
      }
    } finally {
      channel.shutdownNow();
    }
    System.out.println(outcome.text());
    System.exit(outcome.exitStatus());
  }
}
