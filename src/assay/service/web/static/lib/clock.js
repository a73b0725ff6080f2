// The server's time, by which deadlines pass. The user's own clock may be wrong.

let aheadMs = 0;

export function setServerTime(iso) {
  aheadMs = new Date(iso) - Date.now();
}

export const serverTime = () => new Date(Date.now() + aheadMs);
