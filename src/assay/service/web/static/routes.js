// The server must know each address too: see http/pages.py.

const route = (address, section, page) => ({ address, section, load: () => import(`./pages/${page}.js`) });

export const ROUTES = [
  route("/", "Problems", "problems"),
  route("/problems/{name}", "Problems", "problem"),
  route("/problems/{name}/leaderboard", "Problems", "leaderboard"),
  route("/submissions", "Submissions", "submissions"),
  route("/submissions/{id}", "Submissions", "submission"),
  route("/standings", "Standings", "standings"),
  route("/organiser", "Organiser", "organiser"),
  route("/organiser/new", "Organiser", "new_problem"),
  route("/organiser/problems/{name}", "Organiser", "problem_settings"),
];
