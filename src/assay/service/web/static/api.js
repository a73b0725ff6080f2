const RETRY_MS = 1000;

export class HttpError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function request(path, { body, ...options } = {}) {
  const key = sessionStorage.getItem("key");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const answer = await fetch(`v1/${path}`, { ...options, headers, body: body && JSON.stringify(body) });
  if (answer.ok) return answer;
  const { error } = await answer.json().catch(() => ({ error: `The server answers with ${answer.status}.` }));
  throw new HttpError(answer.status, error);
}

export const get = async (path) => (await request(path)).json();

export const post = async (path, body) => (await request(path, { method: "POST", body })).json();

// Resolves to the submission once it has ended. EventSource cannot send a key.
export async function follow(id, signal, onStages) {
  for (;;) {
    try {
      const stages = [];
      for await (const [kind, data] of events(await request(`submissions/${id}/events`, { signal }))) {
        if (kind === "end") return data;
        stages.push(data.text);
        onStages(stages);
      }
    } catch (error) {
      if (signal.aborted || (error.status < 500 && error.status !== 429)) throw error;
    }
    onStages(["Waiting for the server"]);
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function* events(answer) {
  const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const parts = (unread + chunk.value).split("\n\n");
    unread = parts.pop();
    for (const part of parts) {
      const found = /^event: (\w+)\ndata: (.*)$/s.exec(part);
      if (found) yield [found[1], JSON.parse(found[2])];
    }
  }
}
