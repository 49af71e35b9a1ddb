import { asCallError, CallError } from "./api.js";
import { h, show } from "./dom.js";
import { field, form, hint, input, trouble } from "./parts.js";
import { setToken, shareToken, token } from "./token.js";

/** @param {CallError} refusal Why the operator is not signed in. @param {() => Promise<void>} enter @returns {Page} */
export function signInPage(refusal, enter) {
  const secret = input({ type: "password", required: true, "data-focus": true });
  const problem = h("div", {}, token() && trouble(refusal));
  setToken("");

  async function signIn() {
    try {
      const given = secret.value.trim().replace(/^Bearer\s+/i, "");
      if (/[^!-~]/.test(given)) throw new CallError("INVALID_ARGUMENT", "a token has no spaces, and only ASCII characters");
      setToken(given);
      await enter();
      shareToken();
    } catch (error) {
      setToken("");
      show(problem, trouble(asCallError(error)));
      secret.select();
    }
  }

  return {
    title: "Sign in",
    content: form(
      "card stack narrow",
      signIn,
      h("h1", {}, "Sign in"),
      problem,
      field("Token", secret, "A Waybill token, or a JWT from your identity provider. It is kept until you close the console’s tabs."),
      h("button", { class: "primary" }, "Sign in"),
      hint("To use a client certificate instead, install it in your browser and open this page again."),
    ),
  };
}
