// A file of its own, because the Content-Security-Policy allows no inline script.

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange();

// The server does not know the address under which it is reached.
const server = new URL(".", location).href.slice(0, -1);
fetch("openapi.json").then(async (answer) => {
  const spec = await answer.json();
  spec.info.description = spec.info.description.replace(/^SERVER=.*/m, () => `SERVER=${server}`);
  SwaggerUIBundle({ spec: { ...spec, servers: [{ url: server }] }, dom_id: "#viewer", validatorUrl: null });
});
