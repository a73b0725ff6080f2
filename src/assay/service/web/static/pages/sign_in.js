// Asks for an API key.

import { button, checkbox, form, submitButton } from "../lib/controls.js";
import { code, dim, element, field, heading, note, row } from "../lib/dom.js";
import { forgetKey, storedKey, useKey } from "../lib/key.js";

export function signIn(refusal) {
  const key = element("input", { type: "password", autocomplete: "off", required: true, autofocus: true });
  const remember = checkbox("Stay signed in on this device");
  // A pasted key may bring invisible characters, which a header cannot hold.
  const action = () => useKey(key.value.replace(/[^!-~]/g, ""), { remember: remember.input.checked });
  return form(
    { action, class: "card sign-in" },
    heading("Sign in"),
    storedKey() && note("bad", refusal),
    field("API key", key),
    remember.element,
    row(submitButton("Sign in"), storedKey() && button("Forget the key", forgetKey)),
    dim("The organiser makes keys with ", code("assay keys add"), "."),
  );
}
