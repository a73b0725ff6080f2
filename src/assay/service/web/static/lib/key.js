// Where the browser keeps the API key: for this tab alone, or for all tabs until the user signs out.
// Every change of key loads the document again, so nothing of one user is left for the next.

const NAME = "assay.key";

export const storedKey = () => sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);

function changeKey(storage, key) {
  sessionStorage.removeItem(NAME);
  localStorage.removeItem(NAME);
  storage?.setItem(NAME, key);
  location.reload();
}

export const forgetKey = () => changeKey(null);

export const useKey = (key, { remember }) => changeKey(remember ? localStorage : sessionStorage, key);

/** It may change in another tab, or while this document waits in the browser's cache for Back. */
export function reloadWhenKeyChanges() {
  const key = storedKey();
  for (const event of ["storage", "pageshow"])
    addEventListener(event, () => storedKey() === key || location.reload());
}
