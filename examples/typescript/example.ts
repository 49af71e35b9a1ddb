// Publishes to Waybill, or receives and acks, without ever taking doubt for a refusal.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import * as grpc from "@grpc/grpc-js";

import { Message } from "./gen/waybill/v1/message.js";
import { PublisherServiceClient, type PublishResponse } from "./gen/waybill/v1/publisher.js";
import { type Failure, PublishCompletion, RetryAdvice, SettlementCompletion } from "./gen/waybill/v1/results.js";
import {
  ReceiveRequest,
  type ReceiveResponse,
  SettlementAction,
  SettleRequest,
  type SettleResponse,
  SubscriberServiceClient,
} from "./gen/waybill/v1/subscriber.js";

const TIMEOUT_MS = 10_000;
const PAUSES_MS = [0, 200, 400, 800, 1600]; // One before each attempt.
const EXIT_STATUS = { CONFIRMED: 0, SETTLED: 0, "nothing to receive": 0, REJECTED: 3, AMBIGUOUS: 4 };

// Only these statuses prove that a call did nothing. Any other, even UNAVAILABLE, can follow a stored write.
const TURNED_AWAY = new Set([
  grpc.status.INVALID_ARGUMENT,
  grpc.status.UNAUTHENTICATED,
  grpc.status.PERMISSION_DENIED,
  grpc.status.UNIMPLEMENTED,
]);

interface Outcome {
  verdict: keyof typeof EXIT_STATUS;
  detail?: string;
}

/** Every attempt has the same id and content, so the topic keeps at most one copy. */
async function publish(client: PublisherServiceClient, topic: string, message: Message): Promise<Outcome> {
  let unresolvedSince: Date | undefined;
  let failure: Failure | undefined;
  let cause: string | undefined;
  for (const pause of PAUSES_MS) {
    await wait(pause, failure);
    const started = new Date();
    const response = await call<PublishResponse>((...rest) => client.publish({ topic, message, unresolvedSince }, ...rest));
    if (response instanceof Error) {
      cause = grpc.status[response.code];
      if (TURNED_AWAY.has(response.code)) break;
      unresolvedSince ??= started;
      continue;
    }

    const { result } = response;
    if (result?.completion === PublishCompletion.PUBLISH_COMPLETION_CONFIRMED && result.position) {
      const { sequence, duplicate } = result.position;
      return { verdict: "CONFIRMED", detail: `at sequence ${sequence}${duplicate ? " (duplicate)" : ""}` };
    }
    failure = result?.failure;
    cause = failure?.code;
    if (result?.completion === PublishCompletion.PUBLISH_COMPLETION_REJECTED) {
      // The server was told of any doubt, so its refusal covers the earlier attempts too.
      unresolvedSince = undefined;
    } else {
      unresolvedSince = result?.unresolvedSince ?? unresolvedSince ?? started;
    }
    if (failure?.advice !== RetryAdvice.RETRY_ADVICE_SAME_ID) break;
  }
  return unresolvedSince
    ? { verdict: "AMBIGUOUS", detail: `${cause}, unresolved since ${unresolvedSince.toISOString()}` }
    : { verdict: "REJECTED", detail: cause };
}

/** The server is not told of earlier attempts to settle, so the doubt is kept here. */
async function ack(client: SubscriberServiceClient, receipt: string): Promise<Outcome> {
  const request = SettleRequest.create({ settlements: [{ receipt, action: SettlementAction.SETTLEMENT_ACTION_ACK }] });
  let inDoubt = false;
  let failure: Failure | undefined;
  let cause: string | undefined;
  for (const pause of PAUSES_MS) {
    await wait(pause, failure);
    const response = await call<SettleResponse>((...rest) => client.settle(request, ...rest));
    if (response instanceof Error) {
      cause = grpc.status[response.code];
      if (TURNED_AWAY.has(response.code)) break;
      inDoubt = true;
      continue;
    }

    const result = response.results.at(0);
    if (result?.completion === SettlementCompletion.SETTLEMENT_COMPLETION_SETTLED) return { verdict: "SETTLED" };
    failure = result?.failure;
    cause = failure?.code;
    if (result?.completion !== SettlementCompletion.SETTLEMENT_COMPLETION_REJECTED) {
      inDoubt = true;
    } else if (cause === "ALREADY_SETTLED") {
      // Another action ended the delivery. RECEIPT_STALE proves no such thing: an earlier ack may have
      // taken effect before the receipt went stale.
      inDoubt = false;
    }
    if (failure?.advice !== RetryAdvice.RETRY_ADVICE_SAME_ID) break;
  }
  return { verdict: inDoubt ? "AMBIGUOUS" : "REJECTED", detail: cause };
}

/** If the response is lost, the message comes again when its lease ends. */
async function receive(client: SubscriberServiceClient, subscription: string): Promise<Outcome> {
  const request = ReceiveRequest.create({ subscription, wait: { seconds: 2n } });
  const response = await call<ReceiveResponse>((...rest) => client.receive(request, ...rest));
  if (response instanceof Error) throw response;
  const delivery = response.deliveries.at(0);
  if (!delivery?.message) return { verdict: "nothing to receive" };
  // Do the work here, before the ack, and make it safe to repeat.
  console.log("received %o: %d bytes", delivery.message.id, delivery.message.data.length);
  return ack(client, delivery.receipt);
}

type Callback<Response> = (error: grpc.ServiceError | null, response: Response) => void;

/** Makes a unary call with a deadline, and resolves to its response or its error. */
function call<Response>(
  start: (metadata: grpc.Metadata, options: grpc.CallOptions, done: Callback<Response>) => void,
): Promise<Response | grpc.ServiceError> {
  return new Promise((resolve) => {
    start(new grpc.Metadata(), { deadline: Date.now() + TIMEOUT_MS }, (error, response) => resolve(error ?? response));
  });
}

function wait(pauseMs: number, failure?: Failure): Promise<void> {
  const { seconds, nanos } = failure?.retryAfter ?? { seconds: 0n, nanos: 0 };
  return sleep(Math.max(pauseMs, Number(seconds) * 1000 + nanos / 1e6));
}

function credentials(): grpc.ChannelCredentials {
  const { WAYBILL_CA: caFile, WAYBILL_TOKEN: token } = process.env;
  if (!caFile) {
    if (token) throw new Error("WAYBILL_TOKEN needs WAYBILL_CA, so that the token is encrypted");
    return grpc.credentials.createInsecure();
  }
  const tls = grpc.credentials.createSsl(readFileSync(caFile));
  if (!token) return tls;
  const bearer = new grpc.Metadata();
  bearer.set("authorization", `Bearer ${token}`);
  return tls.compose(grpc.credentials.createFromMetadataGenerator((_, done) => done(null, bearer)));
}

const address = process.env.WAYBILL_SERVER || "127.0.0.1:7600";
const [command, ...args] = process.argv.slice(2);
let outcome: Outcome;
if (command === "publish" && args.length === 3) {
  const [topic, id, text] = args;
  const message = Message.create({ id, data: Buffer.from(text) });
  outcome = await publish(new PublisherServiceClient(address, credentials()), topic, message);
} else if (command === "receive" && args.length === 1) {
  outcome = await receive(new SubscriberServiceClient(address, credentials()), args[0]);
} else {
  console.error("usage: publish TOPIC ID TEXT | receive SUBSCRIPTION");
  process.exit(2);
}
console.log([outcome.verdict, outcome.detail].join(" ").trim());
process.exitCode = EXIT_STATUS[outcome.verdict];
