// Keeps ratings that are not yet saved, so that they outlast a reload, and saves them when the rater is back.
// They are encrypted with the rater's own key, which only that rater's pages have and the browser never stores.
"use strict";

const Unsaved = (() => {
  const PREFIX = "bedside-unsaved-";
  const RETRY_MS = 2000;
  const PATIENCE_MS = 10000;
  const IV_BYTES = 12;

  const { key: hexKey, base } = document.currentScript.dataset;
  const keyBytes = Uint8Array.from(hexKey.match(/../g), (pair) => parseInt(pair, 16));
  const key = crypto.subtle.importKey("raw", keyBytes, "AES-GCM", false, ["encrypt", "decrypt"]);
  // Each page has an entry of its own, and they sort by age.
  const ownEntry = `${PREFIX}${Date.now()}-${crypto.randomUUID()}`;
  let latest = 0;

  async function encrypted(value) {
    const iv = crypto.getRandomValues(new Uint8Array(IV_BYTES));
    const plain = new TextEncoder().encode(JSON.stringify(value));
    const sealed = new Uint8Array(await crypto.subtle.encrypt({ name: "AES-GCM", iv }, await key, plain));
    return btoa(Array.from([...iv, ...sealed], (byte) => String.fromCharCode(byte)).join(""));
  }

  // Gives nothing for another rater's entry.
  async function decrypted(text) {
    try {
      const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
      const plain = await crypto.subtle.decrypt({ name: "AES-GCM", iv: bytes.slice(0, IV_BYTES) }, await key, bytes.slice(IV_BYTES));
      return JSON.parse(new TextDecoder().decode(plain));
    } catch {
      return undefined;
    }
  }

  // Keeps these fields of an item in place of the page's earlier ones, and says whether the browser let it.
  // It says nothing if a later call has overtaken it.
  async function keep(item, fields) {
    const mine = ++latest;
    try {
      const text = fields.length ? await encrypted({ item, fields }) : "";
      if (mine !== latest) return undefined;
      if (text) localStorage.setItem(ownEntry, text);
      else localStorage.removeItem(ownEntry);
      return true;
    } catch {
      return false; // Storage is full, or switched off.
    }
  }

  function earlierEntries() {
    try {
      return Object.entries(localStorage).filter(([name]) => name.startsWith(PREFIX)).sort();
    } catch {
      return [];
    }
  }

  // Gives nothing if the viewer does not answer.
  function post(page, item, fields) {
    const options = { method: "POST", body: new URLSearchParams(fields), signal: AbortSignal.timeout(PATIENCE_MS) };
    return fetch(`${base}${page}?${new URLSearchParams({ item })}`, options).catch(() => undefined);
  }

  // Saves what this rater's earlier pages kept, and says whether there was anything.
  async function saveEarlier(onTrouble) {
    let found = false;
    for (const [name, text] of earlierEntries()) {
      const kept = await decrypted(text);
      if (!kept) continue;
      found = true;
      // 400 and 404 are final: the review has been drawn anew.
      while (![204, 400, 404].includes((await post("save-kept", kept.item, kept.fields))?.status)) {
        onTrouble();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
      if (localStorage.getItem(name) === text) localStorage.removeItem(name);
    }
    return found;
  }

  async function offerOfflinePage() {
    const own = await navigator.serviceWorker.register(`${base}offline.js`);
    for (const other of await navigator.serviceWorker.getRegistrations()) {
      if (other.scope !== own.scope && other.active?.scriptURL.endsWith("/offline.js")) other.unregister();
    }
  }

  // Settles once the page is known to show all of the rater's ratings. Until then it takes no new one.
  const ready = new Promise((resolve) => {
    document.addEventListener("DOMContentLoaded", async () => {
      // Without a worker, as in a private window, the browser shows its own page of error.
      offerOfflinePage().catch(() => {});
      const desk = document.getElementById("desk");
      desk.inert = earlierEntries().length > 0;
      if (await saveEarlier(() => (document.getElementById("kept").hidden = false))) return location.reload();
      desk.inert = false;
      resolve();
    });
  });

  return { keep, post, ready, RETRY_MS };
})();
