// The panel beside the page. On a phone it covers the page, and keeps the keyboard's focus.

const isCovering = matchMedia("(max-width: 62rem)");
const panelPlaces = new Map();
let clicked = null;

/** Build the panel's title and buttons. `neighbours` holds the links to the day before and the day after. */
function panelHeader(title, neighbours) {
  const step = (href, label, rel) => (href ? el("a.button", { href, rel }, label) : el("button", { disabled: "" }, label));
  const button = (label, onclick) => Object.assign(el("button", label), { onclick });
  const copy = button("Copy link", () => navigator.clipboard.writeText(location.href).then(
    () => (copy.textContent = "Copied"),
    () => copy.replaceWith(el("input", { value: location.href, readonly: "", "aria-label": "This view's link" })),
  ));
  return el(
    "header",
    el("h2", { id: "panel-title" }, title),
    el(
      "div.steps",
      history.state?.from && button(`Back to ${history.state.from}`, () => history.back()),
      neighbours && [step(neighbours[0], "Earlier day", "prev"), step(neighbours[1], "Later day", "next")],
      copy,
      button("Close", closePanel),
    ),
  );
}

const closePanel = () => go(`#at/${encodeURIComponent(stock.ticker)}`);
const restorePlace = () => (byId("panel").scrollTop = panelPlaces.get(location.hash) ?? 0);
const shieldPage = () => (document.querySelector("main").inert = !byId("panel").hidden && isCovering.matches);

function showPanel(parts) {
  const panel = byId("panel");
  const wasOpen = !panel.hidden;
  panel.replaceChildren(...parts.filter(Boolean));
  panel.hidden = !parts.length;
  // The page reflows to make room for the panel, and what was clicked must not move away.
  const top = () => clicked?.getBoundingClientRect().top ?? 0;
  const before = top();
  document.body.classList.toggle("split", !panel.hidden);
  if (!clicked?.closest("nav")) scrollBy(0, top() - before);
  shieldPage();
  restorePlace();
  if (!panel.hidden) panel.focus({ preventScroll: true });
  else if (wasOpen) clicked?.focus({ preventScroll: true });
}

function keepFocusInside(event) {
  const stops = [...byId("panel").querySelectorAll("a[href], button:enabled, input, summary")].filter((each) => each.checkVisibility());
  const edges = event.shiftKey ? [stops[0], byId("panel")] : [stops.at(-1)];
  if (!edges.includes(document.activeElement)) return;
  event.preventDefault();
  stops.at(event.shiftKey ? -1 : 0).focus();
}

isCovering.onchange = shieldPage;
document.querySelector("main").addEventListener("pointerdown", ({ target }) => (clicked = target.closest("a, .chart") ?? clicked), true);
document.querySelector("main").addEventListener("focusin", ({ target }) => (clicked = target.closest("a, input, select, button") ?? clicked));
byId("panel").addEventListener("click", ({ target }) => {
  // The scroll position is saved, so that Back returns to the link that was followed.
  if (target.closest("a:not([rel])")) panelPlaces.set(location.hash, byId("panel").scrollTop);
});
addEventListener("keydown", (event) => {
  if (byId("panel").hidden || event.altKey || event.metaKey) return;
  if (event.key === "Tab" && isCovering.matches) keepFocusInside(event);
  if (event.target.matches("input, select, .wide")) return;
  if (event.key === "Escape") closePanel();
  const rel = { ArrowLeft: "prev", ArrowRight: "next" }[event.key];
  if (rel) byId("panel").querySelector(`[rel=${rel}]`)?.click();
});
