// Keeps the operator's token for as long as the tab lives, and shares it with the console's other tabs.
// A cookie would also be sent to every other port of the same host.

const key = "waybill.token.v1";
const tabs = new BroadcastChannel(key);

export const token = () => sessionStorage.getItem(key) ?? "";

/** @param {string} value Empty to forget it. */
export function setToken(value) {
  sessionStorage.setItem(key, value);
}

/** Signs the other tabs in with this one's token, or out if it has none. */
export function shareToken() {
  tabs.postMessage({ token: token() });
}

/** Asks the other tabs for their token, so that a shared link opens at once. @param {() => void} onChange */
export function followOtherTabs(onChange) {
  tabs.onmessage = ({ data }) => {
    if (data.wanted) {
      if (token()) shareToken();
    } else if (data.token !== token()) {
      setToken(data.token);
      onChange();
    }
  };
  if (!token()) tabs.postMessage({ wanted: true });
}
