// Keeps a running job's page and a form's estimate up to date. The pages work without it.
"use strict";

const SHORTEST_PAUSE_MS = 1500;
// A page that is slow to make is asked for less often, which leaves the CPU to the fits.
const PAUSE_PER_ANSWER = 8;
const TYPING_PAUSE_MS = 300;

async function load(address, options) {
  const response = await fetch(address, options);
  // What has been deleted or withdrawn answers with a page that says so.
  const answered = response.ok || response.status === 404;
  if (!answered || response.redirected) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

const toggledByHand = new WeakSet();
addEventListener("click", ({ target }) => {
  const summary = target.closest?.("summary");
  if (summary) toggledByHand.add(summary.parentNode);
});

// Changes the nodes in place, so that focus, typed text and opened details stay as they are.
function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === node.getAttribute(name)) continue;
    // A fold may open once it has something to show, but never against the reader's choice.
    if (name === "open" && (value === null || toggledByHand.has(node))) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const left = [...node.childNodes];
  const idOf = (child) => child.getAttribute?.("id") ?? null;
  for (const child of [...fresh.childNodes]) {
    const id = idOf(child);
    const alike = (other) => other.nodeName === child.nodeName && idOf(other) === id;
    const at = id ? left.findIndex(alike) : left.slice(0, 1).findIndex(alike);
    if (at < 0) {
      node.insertBefore(child, left[0] ?? null);
      continue;
    }
    for (const gone of left.splice(0, at)) gone.remove();
    patch(left.shift(), child);
  }
  for (const gone of left) gone.remove();
}

async function follow(main) {
  const offline = document.getElementById("offline");
  let pause = SHORTEST_PAUSE_MS;
  while (main.hasAttribute("data-live")) {
    await new Promise((resume) => setTimeout(resume, pause));
    if (document.hidden) continue;
    const began = performance.now();
    try {
      const page = await load(location.href);
      patch(main, page.getElementById("main"));
      document.title = page.title;
      offline.hidden = true;
    } catch {
      offline.hidden = false;
    }
    pause = Math.max(SHORTEST_PAUSE_MS, PAUSE_PER_ANSWER * (performance.now() - began));
  }
}

function estimateOnChange(form) {
  const estimate = document.getElementById("estimate");
  let latest = 0;
  async function update() {
    const mine = ++latest;
    const body = new URLSearchParams(new FormData(form));
    const page = await load(form.action, { method: "POST", body }).catch(() => null);
    const fresh = page?.getElementById("estimate");
    if (fresh && mine === latest) patch(estimate, fresh);
  }
  let typing;
  form.addEventListener("input", () => {
    latest++;
    estimate.setAttribute("aria-busy", "true");
    clearTimeout(typing);
    typing = setTimeout(update, TYPING_PAUSE_MS);
  });
  // Going back restores the fields, but not the estimate that went with them.
  addEventListener("pageshow", () => {
    if (performance.getEntriesByType("navigation")[0]?.type === "back_forward") setTimeout(update);
  });
}

follow(document.getElementById("main"));
document.querySelectorAll("form[data-estimate]").forEach(estimateOnChange);
