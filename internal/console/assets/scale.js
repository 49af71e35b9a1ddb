// A chart's vertical axis, chosen from the highest value that it has to show.

/** @typedef {{ticks: number[], share: (value: number) => number}} Scale The top, middle and bottom values, and how far up a value lies. */

/** @param {number} most @param {number} unit The top is a round number of these. @returns {Scale} */
export function linear(most, unit = 1) {
  const power = unit * 10 ** Math.floor(Math.log10((most || 1) / unit));
  const top = power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= most) ?? 10);
  return { ticks: [top, top / 2, 0], share: (value) => value / top };
}

/** For seconds. @param {number} most */
export const linearTime = (most) =>
  linear(
    most,
    [86400, 3600, 60].find((unit) => most >= unit),
  );

/** Four powers of ten, so that one slow second does not flatten the usual milliseconds. @param {number} most @returns {Scale} */
export function logarithmic(most) {
  const top = 10 ** Math.max(0, Math.ceil(Math.log10(most)));
  return { ticks: [top, top / 100, top / 10_000], share: (value) => Math.max(0, 1 + Math.log10(value / top) / 4) };
}
