// A service worker that shows a plain notice when a rater's page cannot be loaded. It stores no case and no rating.
"use strict";

const CACHE = "bedside-offline";
const FILES = ["icon.svg", "base.css", "viewer.css", "sign-in.css", "viewer.js", "sign-in.js", "offline.js"];

async function storeNotice() {
  // Each start of the viewer has other addresses.
  await caches.delete(CACHE);
  await (await caches.open(CACHE)).addAll(["offline", ...FILES.map((name) => `assets/${name}`)]);
}

async function stored(request) {
  return (await caches.match(request.mode === "navigate" ? "offline" : request)) ?? Response.error();
}

addEventListener("install", (event) => event.waitUntil(storeNotice().then(() => skipWaiting())));
addEventListener("fetch", (event) => {
  const { request } = event;
  if (request.method === "GET") event.respondWith(fetch(request).catch(() => stored(request)));
});
