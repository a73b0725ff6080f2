import { Refusal } from "./api.js";

/** The server would refuse each change anyway. This spares others a form that cannot work. */
export function requireAdmin(server) {
  if (server.role !== "admin") throw new Refusal(403, "This page needs an administrator's key.");
}
