// The server renders everything. This fetches parts of pages again, and swaps them in.
import { Explorer } from "./explorer.js";
import { readOut } from "./layouts.js";

async function fetched(address, options) {
  const answer = await fetch(address, options);
  return { answer, page: new DOMParser().parseFromString(await answer.text(), "text/html") };
}

const shown = new WeakMap(); // a region's HTML as it was served

function swapRegions(page) {
  const focused = document.activeElement?.id;
  for (const fresh of page.querySelectorAll("[data-region]")) {
    const old = document.getElementById(fresh.id);
    const served = fresh.outerHTML;
    if (!old || (shown.get(old) ?? old.outerHTML) === served) continue;
    for (const { id } of old.querySelectorAll("details[open][id]")) page.getElementById(id)?.setAttribute("open", "");
    shown.set(fresh, served);
    old.replaceWith(fresh);
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

// One run at a time. A call during a run asks for one more, so the last input is always shown.
function coalesced(element, work) {
  let running = false, wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    element().ariaBusy = "true";
    try {
      while (wanted) {
        wanted = false;
        await work();
      }
    } finally {
      running = false;
      element().ariaBusy = null;
    }
  };
}

function explore(form) {
  const root = () => document.getElementById("explorer");
  const opened = () => (root().querySelector("canvas") ? new Explorer(root()) : null);
  let explorer = opened(), edited = false, timer;
  const refresh = coalesced(root, async () => {
    const body = new FormData(form), isNew = edited, address = form.dataset.explorer;
    edited = false;
    if (isNew) for (const { name } of root().querySelectorAll("[name]")) body.delete(name);
    const query = `?${new URLSearchParams(body)}`;
    const { page } = await (form.method === "post" ? fetched(address, { method: "POST", body }) : fetched(address + query));
    if (form.method !== "post") history.replaceState(null, "", query);
    const fresh = page.getElementById("explorer") ?? Object.assign(page.querySelector("main > *"), { id: "explorer" });
    if (isNew || !explorer || !fresh.querySelector("canvas")) {
      explorer?.close();
      root().replaceWith(fresh);
      explorer = opened();
    } else {
      swapRegions(page);
      explorer.load();
    }
  });
  form.addEventListener("input", ({ target }) => {
    if (target.closest("[data-view]")) {
      for (const twin of target.closest(".slider")?.querySelectorAll("input") ?? []) if (twin !== target) twin.value = target.value;
      refresh();
    } else if (!target.closest("#explorer, [data-unseen]")) {
      clearTimeout(timer);
      timer = setTimeout(() => {
        edited = true;
        refresh();
      }, 250);
    }
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches("#explorer input")) event.preventDefault();
  });
}

function filter(form) {
  form.addEventListener("input", coalesced(() => document.getElementById("results"), async () => {
    const address = `/?${new URLSearchParams(new FormData(form))}`;
    swapRegions((await fetched(address)).page);
    history.replaceState(null, "", address);
  }));
}

async function follow() {
  try {
    const { answer, page } = await fetched(location.href);
    if (answer.status < 500 && !("live" in page.body.dataset)) {
      return answer.redirected ? location.replace(answer.url) : location.reload();
    }
    swapRegions(page);
  } catch {
    // The server is restarting, and the job outlives that.
  }
  setTimeout(follow, 600 + 3 * document.querySelectorAll("[data-region]").length);
}

async function copy(button) {
  const text = button.nextElementSibling;
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text.textContent);
  } else { // over plain HTTP
    getSelection().selectAllChildren(text);
    document.execCommand("copy");
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

addEventListener("click", async (event) => {
  const { target } = event;
  if (target.matches(".copy")) copy(target);
  if (target.dataset.fetch) {
    event.preventDefault();
    target.ariaBusy = "true";
    swapRegions((await fetched(target.dataset.fetch)).page);
    target.ariaBusy = null;
  }
});

addEventListener("submit", (event) => {
  const button = event.submitter;
  if (!button?.dataset.busy) return;
  if (button.ariaBusy) return event.preventDefault();
  const label = button.textContent;
  Object.assign(button, { textContent: button.dataset.busy, ariaBusy: "true" });
  addEventListener("pageshow", () => Object.assign(button, { textContent: label, ariaBusy: null }), { once: true });
});

document.querySelectorAll("[data-explorer]").forEach(explore);
document.querySelectorAll("[data-filter]").forEach(filter);
document.querySelectorAll("[data-grid]").forEach(readOut);
if ("live" in document.body.dataset) setTimeout(follow, 400);
