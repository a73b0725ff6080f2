// What a problem's deadline, quota and health mean for a contestant.

import { serverTime } from "../lib/clock.js";
import { badge, element } from "../lib/dom.js";
import { dateAndTime, timeSpan } from "../lib/wording.js";

const COUNTDOWN_MS = 10_000;

export const isBroken = ({ health }) => ["broken", "constant"].includes(health);

export function availability(problem) {
  if (isBroken(problem)) return badge("broken", "bad");
  return problem.is_open ? badge("open", "good") : badge("closed");
}

export function deadline({ deadline }) {
  if (!deadline) return null;
  const node = element("time", { datetime: deadline });
  function update() {
    const left = new Date(deadline) - serverTime();
    node.textContent = dateAndTime(deadline, { zone: true }) + (left > 0 ? ` (in ${timeSpan(left)})` : "");
    setTimeout(() => node.isConnected && update(), COUNTDOWN_MS);
  }
  update();
  return node;
}

const period = ({ quota_hours: hours }) =>
  hours ? `in any ${hours === 1 ? "hour" : `${hours} hours`}` : "in all";

export const quota = (problem) => problem.quota !== null && `${problem.quota} ${period(problem)}`;

export const quotaLeft = (problem) =>
  problem.quota_left === null ? quota(problem) : `${problem.quota_left} left of ${quota(problem)}`;

/** Empty if a submission would be taken. */
export function whyClosed(problem) {
  if (isBroken(problem)) return `This problem takes no submissions. ${problem.health_reason}`;
  if (!problem.is_open) return "The deadline has passed.";
  return problem.quota_left === 0 ? `You have used up your quota, which is ${quota(problem)}.` : "";
}
