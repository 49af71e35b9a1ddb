// The fields of the API that the pages read, in protobuf's JSON form: times, durations and 64-bit numbers are strings.

type Child = Node | string | false | null | undefined | Child[];
type Tone = "good" | "bad" | "doubt" | "info" | "plain";

/** What a page is given. The signal ends when the operator leaves it. */
interface Visit {
  params: URLSearchParams;
  signal: AbortSignal;
}
interface Page {
  title: string;
  content: Child;
}

interface Failure {
  code: string;
  message: string;
  advice: string;
}
interface Position {
  sequence: string;
  storedAt: string;
  duplicate: boolean;
}
interface Evidence {
  queuedLocally: boolean;
  transmission: string;
  brokerAccepted: boolean;
  confirmationLevel: string;
}
interface PublishResult {
  completion: string;
  evidence: Evidence;
  messageId: string;
  position?: Position;
  failure?: Failure;
  evidenceRecorded: boolean;
  unresolvedSince?: string;
}
interface Attempt {
  topic: string;
  result: PublishResult;
  attemptedAt: string;
  producer: string;
  instance: string;
}
interface Finding {
  topic: string;
  messageId: string;
  holding: string;
  position?: Position;
  confirmationLevel: string;
  failure?: Failure;
  horizon?: string;
  rememberedUntil?: string;
}
interface Message {
  id: string;
  data: string;
  attributes: Record<string, string>;
  contentType: string;
  orderingKey: string;
  deliverAt?: string;
  expireAt?: string;
}
interface StoredMessage {
  message: Message;
  sequence: string;
  storedAt: string;
  producer: string;
}
interface PeekedMessage {
  stored: StoredMessage;
  state: string;
  deliveryCount: number;
}
interface Standing {
  subscription: string;
  state: string;
  deliveryCount: number;
}
interface DeadLetter {
  stored: StoredMessage;
  cause: string;
  reason: string;
  deadLetteredAt: string;
  deliveryCount: number;
  history: { endedAt: string; end: string }[];
}
interface Topic {
  name: string;
  retention: string;
  maxMessages: string;
  maxBytes: string;
  state?: { messages: string; bytes: string };
}
interface SubscriptionState {
  backlog: string;
  oldestUnsettledAge: string;
  inFlight: string;
  scheduled: string;
  deadLetters: string;
  parked: string;
  paused: boolean;
  disabledAt?: string;
}
interface Subscription {
  name: string;
  topic: string;
  lease: string;
  maxDeliveries: number;
  backoff: string;
  maxBackoff: string;
  filter: string;
  push?: { provider: string };
  state?: SubscriptionState;
}
interface PushOutcome {
  completion: string;
  text: string;
  reference: string;
  observedAt?: string;
}
interface PushAttempt {
  provider: string;
  beganAt: string;
  outcome?: PushOutcome;
  reports: { fate: string; code: string; receivedAt: string }[];
}
interface PushDelivery {
  subscription: string;
  topic: string;
  messageId: string;
  sequence: string;
  recipient: string;
  state: string;
  reason: string;
  provider: string;
  updatedAt?: string;
  duplicateRisk: boolean;
  attemptCount: number;
  attempts: PushAttempt[];
  decisions: { action: string; operator: string; decidedAt: string }[];
  key: string;
  revision: string;
}
interface Provider {
  name: string;
  type: string;
  inFlight: number;
  openCircuits: number;
  consecutiveFailures: number;
  accepted: string;
  rejected: string;
  ambiguous: string;
  lastAcceptedAt?: string;
  lastFailure?: PushOutcome;
}
interface ServerInfo {
  version: string;
  instance: string;
  confirmationLevel: string;
  embeddedBroker: boolean;
  ready: boolean;
}
interface Sample {
  at: number;
  seconds: number;
  confirmed: number;
  rejected: number;
  ambiguous: number;
  settled: number;
  publishP50?: number;
  publishP99?: number;
  settleP99?: number;
  backlog?: number;
  inFlight?: number;
  oldestAge?: number;
}
interface Paged {
  nextPageToken: string;
}
interface Progress {
  progress: { done: string; total: string };
}

/** The response of each method. */
interface Responses {
  GetSession: { caller: string };
  GetHistory: { samples: Sample[] };
  GetServerInfo: ServerInfo;
  ListTopics: Paged & { topics: Topic[] };
  ListSubscriptions: Paged & { subscriptions: Subscription[] };
  GetSubscription: { subscription: Subscription };
  PauseSubscription: object;
  ResumeSubscription: object;
  SeekSubscription: { sequence: string };
  PeekSubscription: Paged & { messages: PeekedMessage[] };
  TraceMessage: { standings: Standing[] };
  Publish: { result: PublishResult };
  Lookup: { finding: Finding; attempts: Attempt[] };
  Resolve: { finding: Finding };
  ListUnresolved: Paged & { attempts: Attempt[] };
  ListDeadLetters: Paged & { deadLetters: DeadLetter[]; totalSize: string };
  GetDeadLetter: { deadLetter: DeadLetter };
  RedriveDeadLetters: Progress;
  DiscardDeadLetters: Progress;
  ListPushDeliveries: Paged & { deliveries: PushDelivery[] };
  ResolvePushDelivery: { delivery: PushDelivery };
  ListProviders: { providers: Provider[] };
}
