// Numbers, times and outcomes for people.

/** @param {number} count */
export function number(count) {
  return count.toLocaleString("en-US");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} count */
export function compact(count) {
  return count.toLocaleString("en-US", { notation: "compact", maximumFractionDigits: 1 });
}

/** @param {number} amount */
export function dollars(amount) {
  const digits = amount > 0 && amount < 0.1 ? 4 : 2;
  return `$${amount.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const step = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${(bytes / 1000 ** step).toFixed(step && 1)} ${["B", "kB", "MB", "GB"][step]}`;
}

const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const MOMENT = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });
const ZONED = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

/** @param {string | number} time */
export function clock(time) {
  return CLOCK.format(new Date(time));
}

/** @param {string} time */
export function moment(time) {
  return MOMENT.format(new Date(time));
}

/** @param {string} time */
export function zoned(time) {
  return ZONED.format(new Date(time));
}

/**
 * @param {string} from
 * @param {string} to
 */
export function lasted(from, to) {
  const seconds = Math.max(0, Date.parse(to) - Date.parse(from)) / 1000;
  if (seconds < 90) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/**
 * A command as a shell would take it, without its program's folder.
 * @param {string[]} words
 */
export function commandLine([program = "", ...rest]) {
  return [program.split("/").pop(), ...rest.map(quoted)].join(" ");
}

/** @param {string} word */
export function quoted(word) {
  if (/^[\p{L}\p{N}_@%+=:,./^[\]…-]+$/u.test(word)) return word;
  if (word.includes("'") && !/["$`\\!]/.test(word)) return `"${word}"`;
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/** @param {Origin} origin */
export function person({ user, machine }) {
  return [user, machine].filter(Boolean).join(" on ");
}

/** @param {Origin} origin */
export function repository({ git_remote, git_branch }) {
  return [git_remote, git_branch && `branch ${git_branch}`].filter(Boolean).join(", ");
}

/**
 * The API spells a denial "kill", but for people that word means only `intutic kill`.
 * @param {string} outcome A finding's disposition, or a row's outcome.
 */
export function shownOutcome(outcome) {
  return outcome === "kill" ? "deny" : outcome;
}
