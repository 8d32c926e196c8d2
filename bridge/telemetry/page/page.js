// Fetches the page again every second, and changes only what differs. So the scroll and a selection stay.
"use strict";

const PERIOD_MS = 1000;
const PATIENCE_MS = 5000;

const main = document.querySelector("main");
const lost = document.getElementById("lost");
let freshAt = Date.now();

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  // A button's label is this script's to change.
  if (old.nodeName !== "BUTTON") updateChildren(old, fresh);
}

function updateChildren(parent, fresh) {
  let next = parent.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    // An element with an id is kept although those in front of it have gone.
    const kept = wanted.id && document.getElementById(wanted.id);
    while (kept && kept.parentNode === parent && next && next !== kept) next = remove(next);
    if (next && next.nodeName === wanted.nodeName && next.id === wanted.id) {
      update(next, wanted);
      next = next.nextSibling;
    } else {
      parent.insertBefore(wanted, next);
    }
  }
  while (next) next = remove(next);
}

function remove(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function policyOf(page) {
  return page.querySelector("meta[http-equiv=Content-Security-Policy]").content;
}

// Gives null if the replica is down or frozen, or a proxy answers in its place.
async function fetchPage() {
  try {
    const answer = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    return page.querySelector("main[data-time]") && page;
  } catch {
    return null;
  }
}

async function refresh() {
  const page = await fetchPage();
  const fresh = page && page.querySelector("main");
  if (fresh && fresh.dataset.time !== main.dataset.time) {
    // The policy names the script and the style, so it differs after an upgrade that changes them.
    if (policyOf(page) !== policyOf(document)) location.reload();
    update(main, fresh);
    document.title = page.title;
    lost.hidden = true;
    freshAt = Date.now();
  } else if (Date.now() - freshAt >= PATIENCE_MS) {
    const news = `This replica does not answer. What follows is from ${main.dataset.clock}, and may no longer be true.`;
    if (lost.textContent !== news) lost.textContent = news;
    document.title = `no answer: ${main.dataset.site}`;
    lost.hidden = false;
  }
  setTimeout(refresh, PERIOD_MS);
}

// `navigator.clipboard` is missing on a page that comes over plain HTTP from another machine.
main.addEventListener("click", ({ target }) => {
  if (target.nodeName !== "BUTTON") return;
  getSelection().selectAllChildren(target.previousElementSibling);
  target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  setTimeout(() => (target.textContent = "Copy"), 2000);
});

setTimeout(refresh, PERIOD_MS);
