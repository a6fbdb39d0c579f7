// Live updates, copy buttons and keys. Every page works without this file.
"use strict";

document.documentElement.classList.add("scripted");

// Someone who types or selects must not have the page change under them.
function isBusy() {
  const edited = [...document.querySelectorAll("input")].some(
    (input) => input.checked !== input.defaultChecked || (input.type !== "checkbox" && input.value !== input.defaultValue),
  );
  return document.hidden || edited || document.activeElement?.matches("input") || !getSelection().isCollapsed;
}

function replaceWith(page) {
  for (const details of document.querySelectorAll("details[id]")) {
    page.getElementById(details.id)?.toggleAttribute("open", details.open);
  }
  const controls = () => [...document.querySelectorAll("a, button, summary")];
  const identity = (control) => `${control.getAttribute("href")} ${control.textContent}`;
  const focused = controls().find((control) => control === document.activeElement);
  for (const part of ["header", "main"]) {
    const [old, fresh] = [document, page].map((root) => root.querySelector(part));
    if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
  }
  if (focused && !focused.isConnected) {
    const same = controls().filter((control) => control.getAttribute("href") === focused.getAttribute("href"));
    (same.find((control) => identity(control) === identity(focused)) ?? same[0])?.focus({ preventScroll: true });
  }
  document.title = page.title;
}

let isPressing = false;
addEventListener("pointerdown", () => (isPressing = true));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (isPressing = false));

async function keepFresh(every) {
  while (every) {
    await new Promise((resolve) => setTimeout(resolve, every));
    if (isBusy()) continue;
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(60000) });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!page.querySelector("header.top")) throw new Error("not a page of the console");
      if (isBusy() || isPressing) continue;
      replaceWith(page);
      every = Number(page.body.dataset.refresh) || (response.status === 502 ? 5000 : 0);
    } catch {
      const fresh = document.getElementById("fresh");
      if (fresh) Object.assign(fresh, { className: "bad", textContent: "Stale: the console does not answer" });
    }
  }
}
keepFresh(Number(document.body.dataset.refresh));

addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy")) return;
  const code = target.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  } catch {
    // Plain HTTP has no clipboard.
    getSelection().selectAllChildren(code);
  }
});

// A repair that is typed but not planned would not be made.
addEventListener("input", ({ target }) => {
  const execute = document.getElementById("execute");
  if (execute && target.closest("#choices")) Object.assign(execute, { disabled: true, textContent: "Plan again first" });
});

function step(by) {
  const rows = [...document.querySelectorAll("a.row")].filter((row) => row.checkVisibility());
  const at = rows.indexOf(document.activeElement);
  rows[at < 0 ? 0 : at + by]?.focus();
}

const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  u: () => document.querySelector(".crumbs a:last-child")?.click(),
  o: () => document.querySelector(".brand").click(),
  "/": () => document.querySelector(".filters input:not([type=hidden])")?.focus(),
};

addEventListener("keydown", (event) => {
  if (event.target.matches("input")) {
    if (event.key === "Escape") event.target.blur();
  } else if (Object.hasOwn(KEYS, event.key) && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
