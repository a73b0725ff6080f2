// The address of each page. The server must know them too: see http/pages.py.

/** The site's own path, which is not "/" behind some proxies. */
export const ROOT = new URL("../../", import.meta.url).pathname;

export function withQuery(path, parameters = {}) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  return query ? `${path}?${query}` : path;
}

export const to = {
  problems: () => ROOT,
  problem: (name, query) => withQuery(`${ROOT}problems/${name}`, query),
  leaderboard: (name, query) => withQuery(`${ROOT}problems/${name}/leaderboard`, query),
  submissions: (query) => withQuery(`${ROOT}submissions`, query),
  submission: (id) => `${ROOT}submissions/${id}`,
  standings: () => `${ROOT}standings`,
  organiser: () => `${ROOT}organiser`,
  newProblem: () => `${ROOT}organiser/new`,
  settings: (name) => `${ROOT}organiser/problems/${name}`,
};
