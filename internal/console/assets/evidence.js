// Says in plain words what a publish result or a finding proves.

import { h } from "./dom.js";
import { durability, sentence } from "./format.js";
import { badge, hint, moment, prose, verdict } from "./parts.js";

/** @type {Record<string, string>} */
const advice = {
  RETRY_ADVICE_NEVER: "Trying again will not help.",
  RETRY_ADVICE_SAME_ID: "Trying again is safe with the same id.",
  RETRY_ADVICE_NEW_ID: "Publish the content under another id.",
};

/** @param {Failure} failure */
export const failureText = ({ code, message, advice: what }) =>
  h("p", {}, h("code", {}, code), " ", prose(sentence(message)), " ", advice[what]);

/** @param {Evidence} evidence */
function evidenceChain({ queuedLocally, transmission, brokerAccepted }) {
  const maybe = transmission === "TRANSMISSION_MAY_HAVE_BEEN_TRANSMITTED";
  const sent = transmission === "TRANSMISSION_TRANSMITTED";
  const steps = [
    queuedLocally ? badge("good", "queued") : badge("plain", "not queued"),
    sent ? badge("good", "transmitted") : maybe ? badge("doubt", "may have been transmitted") : badge("plain", "not transmitted"),
    brokerAccepted ? badge("good", "broker accepted") : badge("plain", "no acceptance seen"),
  ];
  return h(
    "ol",
    { class: "chain", "aria-label": "Evidence" },
    steps.map((step) => h("li", {}, step)),
  );
}

/** @param {PublishResult} result */
export const resultDetails = ({ evidence, position, failure, evidenceRecorded }) => [
  evidenceChain(evidence),
  position &&
    h(
      "p",
      {},
      `${position.duplicate ? "An earlier attempt had stored it" : "Stored"} at sequence ${position.sequence}, ${durability(evidence.confirmationLevel)}.`,
    ),
  failure && failureText(failure),
  !evidenceRecorded && hint("The server could not record this evidence. The outcome is true all the same."),
];

/** Answers "could the broker be holding this message?". @param {Finding} finding @param {Child} next What the operator can do about it. */
export function answer({ holding, position, confirmationLevel, failure, horizon, rememberedUntil }, next) {
  const lasts = rememberedUntil && hint("The topic remembers this id until at least ", moment(rememberedUntil), ".");
  if (holding === "HOLDING_HELD" && position) {
    return verdict(
      "good",
      "Yes. The broker holds this message.",
      h("p", {}, `It is sequence ${position.sequence}, stored at `, moment(position.storedAt), `, and ${durability(confirmationLevel)}.`),
      lasts,
    );
  }
  if (holding === "HOLDING_WITHDRAWN") {
    return verdict(
      "info",
      "No. The broker does not hold this message, and never can.",
      h("p", {}, "The id was withdrawn, so an attempt that arrives late is refused. It is safe to publish the content under a new id."),
      lasts,
    );
  }
  if (holding === "HOLDING_NOT_STORED_YET") {
    return verdict(
      "doubt",
      "Not now, but a delayed attempt could still store it.",
      h("p", {}, "Publish it again with the same id, or resolve it to end the doubt for good."),
      horizon && hint("The topic has forgotten ids from before ", moment(horizon), ". A message stored before then would not show here."),
      next,
    );
  }
  return verdict(
    "doubt",
    "It could be. Waybill cannot tell.",
    failure && h("p", {}, prose(sentence(failure.message))),
    hint(
      failure?.advice === "RETRY_ADVICE_NEVER"
        ? "Check with the message’s receivers before you publish it under another id."
        : "This page keeps asking.",
    ),
  );
}

export const keptBySubscription = () =>
  verdict(
    "good",
    "Yes. A subscription still holds this message.",
    h("p", {}, "The topic itself has trimmed it and forgotten the id, so publishing that id again would store a second message."),
  );
