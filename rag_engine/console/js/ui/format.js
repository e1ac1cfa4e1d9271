// Numbers, times and names as people read them.

export const decimal = (value) => (Math.abs(value) < 0.005 ? 0 : value).toFixed(2).replace("-", "−");

export const signed = (value) => (value >= 0.005 ? "+" : "") + decimal(value);

export const percent = (share) => `${Math.round(share * 100)}%`;

export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export const bytes = (size) => (size >= 1e9 ? `${(size / 1e9).toFixed(1)} GB` : `${Math.round(size / 1e6)} MB`);

export const duration = (ms) => (ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`);

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** `authority_pressure` and `NEGOTIATION_ACCEPT` as words. */
export const label = (name) => capital(name.toLowerCase().replaceAll("_", " "));

export function when(timestamp) {
  const date = new Date(timestamp);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], today ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

export function shorten(text, limit) {
  const letters = [...text.trim().replace(/\s+/g, " ")];
  return letters.length > limit
    ? `${letters
        .slice(0, limit - 1)
        .join("")
        .trimEnd()}…`
    : letters.join("");
}
