// Times, lengths of time and counts in words.

/** @type {[number, string][]} */
const UNITS = [[86_400_000, 'd'], [3_600_000, 'h'], [60_000, 'm'], [1000, 's']];
/** @type {Intl.DateTimeFormatOptions} */
const SLOT = {
  weekday: 'short', month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', hourCycle: 'h23',
  timeZoneName: 'short',
};
const LOCAL = new Intl.DateTimeFormat([], { dateStyle: 'medium', timeStyle: 'medium' });

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 60_000) return `${Math.floor(ms / 100) / 10}s`;
  const index = UNITS.findIndex(([size]) => ms >= size);
  const [[big, bigUnit], [small, smallUnit]] = UNITS.slice(index);
  const rest = Math.floor((ms % big) / small);
  return `${Math.floor(ms / big)}${bigUnit}${rest ? ` ${rest}${smallUnit}` : ''}`;
}

/** @param {{started_at: string, ended_at: string | null}} span */
export function elapsed({ started_at, ended_at }) {
  return (ended_at ? Date.parse(ended_at) : Date.now()) - Date.parse(started_at);
}

/** @param {string} time */
export function relative(time) {
  const ahead = Date.parse(time) - Date.now();
  const unit = UNITS.find(([size]) => Math.abs(ahead) >= size);
  if (!unit) return 'now';
  // "In 1d" would be said of a slot that is 47 hours away.
  if (ahead >= 3_600_000) return `in ${duration(ahead)}`;
  const amount = `${Math.floor(Math.abs(ahead) / unit[0])}${unit[1]}`;
  return ahead > 0 ? `in ${amount}` : `${amount} ago`;
}

/** In the reader's zone. @param {string} time */
export function exact(time) {
  return LOCAL.format(new Date(time));
}

/**
 * Such as "Wed, Jan 6, 08:00 GMT+1": in `timeZone` if the browser knows it, else in the reader's.
 * @param {string} time
 * @param {string | null} timeZone
 */
export function slotTime(time, timeZone) {
  const date = new Date(time);
  const isFar = Math.abs(date.getTime() - Date.now()) > 180 * 86_400_000;
  /** @type {Intl.DateTimeFormatOptions} */
  const style = { ...SLOT, year: isFar ? 'numeric' : undefined, second: date.getSeconds() ? '2-digit' : undefined };
  try {
    return date.toLocaleString([], { ...style, timeZone: timeZone ?? undefined });
  } catch {
    return date.toLocaleString([], style);
  }
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? '' : 's'}`;
}

/** `in_doubt` as "In doubt". @param {string} name */
export function words(name) {
  return capital(name.replaceAll('_', ' '));
}

/** @param {string} text */
export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * @param {string} text
 * @param {number} most
 */
export function cut(text, most) {
  const letters = [...text];
  return letters.length > most ? `${letters.slice(0, most - 1).join('')}…` : text;
}
