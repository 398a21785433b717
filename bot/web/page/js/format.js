// Formatting of numbers, durations and dates.

const LOCALE = "en"; // the page's own language
const SECONDS_PER_UNIT = { year: 31536000, month: 2592000, day: 86400, hour: 3600, minute: 60 };

export const formatCount = (number) => number.toLocaleString(LOCALE);
export const formatPercent = (ratio) => `${Math.round(ratio * 100)}%`;
export const formatCountWithNoun = (number, noun) =>
  `${formatCount(number)} ${noun}${number === 1 ? "" : "s"}`;

export function formatDollars(amount) {
  if (amount === null) return "unknown"; // the model has no known price
  const digitOptions = amount > 0 && amount < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return amount.toLocaleString(LOCALE, { style: "currency", currency: "USD", ...digitOptions });
}

export function formatDuration(milliseconds) {
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  return `${(milliseconds / 1000).toFixed(1)} s`;
}

export function formatDay(isoDate) {
  const formatOptions = { month: "short", day: "numeric", timeZone: "UTC" };
  return new Date(isoDate).toLocaleDateString(LOCALE, formatOptions);
}

export function formatDate(isoTime) {
  return new Date(isoTime).toLocaleDateString(LOCALE, { dateStyle: "medium", timeZone: "UTC" });
}

export function formatRelativeTime(isoTime) {
  const seconds = (Date.now() - new Date(isoTime)) / 1000;
  const [unit, unitSeconds] =
    Object.entries(SECONDS_PER_UNIT).find(([, unitSeconds]) => seconds >= unitSeconds) ?? [];
  if (!unit) return "just now";
  return new Intl.RelativeTimeFormat(LOCALE).format(-Math.floor(seconds / unitSeconds), unit);
}
