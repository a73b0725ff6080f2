// Unsent work, which the browser keeps for each user and each subject.

import { showFailure } from "./alerts.js";

const VERSION = 1;

export class Draft {
  #slot;
  #unsaved = null;

  constructor(user, subject) {
    this.#slot = `assay.draft.v${VERSION}:${user}:${subject}`;
  }

  /** Null if there is none. */
  load() {
    return this.#unsaved ?? JSON.parse(localStorage.getItem(this.#slot));
  }

  save(content) {
    try {
      localStorage.setItem(this.#slot, JSON.stringify(content));
      this.#unsaved = null;
    } catch (error) {
      if (error.name !== "QuotaExceededError") throw error;
      this.#unsaved = content;
      showFailure(new Error("The browser's storage is full, so this draft will not survive a reload."));
    }
  }

  discard() {
    this.#unsaved = null;
    localStorage.removeItem(this.#slot);
  }

  /** Without this, a tab with an old draft would overwrite the newer one at its next keystroke. */
  onChangeElsewhere(signal, listener) {
    addEventListener("storage", ({ key }) => key === this.#slot && listener(), { signal });
  }
}
