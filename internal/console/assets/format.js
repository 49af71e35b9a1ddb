// Turns numbers, times and the API's enums into words.

const whole = new Intl.NumberFormat("en");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {string | number} value */
export const count = (value) => whole.format(Number(value));

/** @param {number} value */
export const compact = (value) => brief.format(value);

/** @param {string | number} amount @param {string} one @param {string} many */
export const plural = (amount, one, many = `${one}s`) => `${count(amount)} ${Number(amount) === 1 ? one : many}`;

/** @param {number} value @param {[number, string][]} units Largest first. */
function scaled(value, units) {
  const [size, name] = units.find(([size]) => value >= size) ?? units[units.length - 1];
  return `${Number((value / size).toFixed(value / size < 10 ? 1 : 0))} ${name}`;
}

/** @param {string | number} length Seconds, or a protobuf duration. */
export function duration(length) {
  const seconds = Number.parseFloat(String(length));
  return seconds > 0
    ? scaled(seconds, [
        [86400, "d"],
        [3600, "h"],
        [60, "min"],
        [1, "s"],
        [0.001, "ms"],
      ])
    : "0 s";
}

/** @param {string | number} size */
export const bytes = (size) =>
  scaled(Number(size), [
    [2 ** 40, "TiB"],
    [2 ** 30, "GiB"],
    [2 ** 20, "MiB"],
    [1024, "KiB"],
    [1, "B"],
  ]);

/** Times are in UTC, so that people who share a link read the same ones. @param {string | number} time */
export const utc = (time) => `${new Date(time).toISOString().slice(0, -1).replace("T", " ")} UTC`;

/** @param {string | number} time */
export const clock = (time) => utc(time).slice(11, 19);

/** The words of an enum's value, such as "in flight". @param {string} value @param {string} prefix */
export const words = (value, prefix = "") => value.slice(prefix.length).toLowerCase().replaceAll("_", " ");

/** @param {string} text */
export const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}${/[.?]$/.test(text) ? "" : "."}`;

/** @type {Record<string, string>} */
const levels = {
  CONFIRMATION_LEVEL_STORED: "written on one node but not synced, so a power loss can undo it",
  CONFIRMATION_LEVEL_SYNCED: "synced to one node’s disk",
  CONFIRMATION_LEVEL_REPLICATED: "written on a majority of nodes but not synced",
  CONFIRMATION_LEVEL_REPLICATED_SYNCED: "synced to the disks of a majority of nodes",
};

/** @param {string} level */
export const durability = (level) => levels[level] ?? "not confirmed by the broker";

/** Reads a time as utc writes it, or in RFC 3339, and gives "" for anything else. @param {string} text */
export function parseUTC(text) {
  const [, day, time = "00:00", zone = "Z"] =
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:UTC|(Z|[+-]\d\d:\d\d))?)?$/.exec(text) ?? [];
  // Date would take 30 February for a day in March.
  if (!day || !new Date(day).toJSON()?.startsWith(day)) return "";
  return new Date(`${day}T${time}${zone}`).toJSON() ?? "";
}
