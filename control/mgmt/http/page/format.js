// Formats numbers and names for display.

const numbers = (options) => new Intl.NumberFormat('en', options).format;
const whole = numbers({ maximumFractionDigits: 0 });
const tenths = numbers({ maximumFractionDigits: 1 });

export const brief = numbers({ notation: 'compact', maximumSignificantDigits: 3 });
export const count = (value) => (value < 1e7 ? whole(value) : brief(value));
export const rate = (value) => (value < 10 ? tenths(value) : count(value));
export const percent = numbers({ style: 'percent' });

export function bytes(value) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  let unit = 0;
  for (; value >= 1024 && unit < units.length - 1; unit++) value /= 1024;
  return `${rate(value)} ${units[unit]}`;
}

export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

export const age = (milliseconds) => (milliseconds > 0 ? duration(milliseconds) : '–');

// Matches a byte that control/mgmt/http/escape.h has escaped because it is not text.
const ESCAPED_BYTE = /\ufffd([0-9a-f]{2})/g;
// Characters that are invisible, or would reorder the text around them.
const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

export const name = (text) => text
  .replace(ESCAPED_BYTE, '\\x$1')
  .replace(UNSEEN, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);

// Percent-encodes a name's original bytes, for a query.
export const encoded = (text) => encodeURIComponent(text).replaceAll('%EF%BF%BD', '%');

// A sort key that puts "q-9" before "q-10". Comparing these is much quicker than a collator.
export const sortable = (text) =>
  text.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(12, '0'));

export const peer = ({ peer_host: host, peer_port: port }) =>
  (host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`);
