// Figures and times in words. What concerns speed follows assay/timing/wording.py.

const ABOUT_THE_SAME = 1.1;

export const CLOCKS = {
  device: "device time",
  call: "call time",
  source: "the source's clock",
  modelled: "modelled cycles",
};

export const figure = (number) => Number(number.toPrecision(3)).toString();

export const interval = ({ low, high }) => `${figure(low)} to ${figure(high)}`;

/** The interval holds 1, and also a difference of a size that would matter. */
export function isTooNoisy({ low, high }) {
  const isNarrow = low * ABOUT_THE_SAME >= 1 && high <= ABOUT_THE_SAME;
  return low <= 1 && 1 <= high && !isNarrow;
}

export const speed = (speedup) => (isTooNoisy(speedup) ? "too noisy" : `${figure(speedup.value)}x`);

export function duration(nanoseconds) {
  const [size, unit] = nanoseconds >= 1e9 ? [1e9, "s"] : nanoseconds >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  return `${figure(nanoseconds / size)}\u00a0${unit}`;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const spaced = (identifier) => identifier.replaceAll("_", " ");

export function dateAndTime(iso, { zone = false } = {}) {
  const date = new Date(iso);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const parts = { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
  return date.toLocaleString([], { ...parts, timeZoneName: zone ? "short" : undefined });
}

export function timeSpan(milliseconds) {
  const minutes = Math.floor(milliseconds / 60_000);
  const hours = Math.floor(minutes / 60);
  if (hours >= 48) return `${Math.floor(hours / 24)} days`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min` : "under a minute";
}
