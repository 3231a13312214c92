// Small pieces of the page. Text only ever enters as text nodes, so nothing that a model or a document wrote is markup.
"use strict";

const PAGE_ROWS = 100;
const byId = (id) => document.getElementById(id);

/** `el("a.row", {href}, ...children)`, where the attributes are optional and empty children are left out. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const percent = (value) => `${value > 0 ? "+" : ""}${(100 * value).toFixed(Math.abs(value) < 0.001 ? 2 : 1)}%`;
const plural = (count, word) => `${count.toLocaleString("en")} ${word}${count === 1 ? "" : "s"}`;
const spaced = (name) => name.replaceAll("_", " ");
const dayLink = (ticker, date) => `#day/${encodeURIComponent(ticker)}/${date}`;
const memoryLink = (ticker, id) => `#memory/${encodeURIComponent(ticker)}/${id}`;
const actionMark = (action) => el(`span.action.${action}`, action);
const meter = (share) => el("span.meter", el("i", { style: `width: ${100 * Math.min(1, Math.max(0, share))}%` }));

const utc = (moment) => (moment.includes("T") ? `${new Date(moment).toISOString().slice(0, 16).replace("T", " ")} UTC` : moment);

function outcomeMark(outcome) {
  if (!outcome) return el("span");
  const call = outcome.right === null ? "" : outcome.right ? "right" : "wrong";
  return el("span", el("span.quiet", `stock ${percent(outcome.return)}`), call && [" ", el(`span.${call}`, call)]);
}

/** A count, and a list that grows on request, so that a long one costs nothing until it is read. */
function showList(holder, items, what, kind, row) {
  const list = el(kind);
  const more = el("button.more", "Show more");
  more.onclick = () => {
    const shown = list.children.length;
    list.append(...items.slice(shown, shown + (shown ? 5 : 1) * PAGE_ROWS).map(row));
    more.hidden = list.children.length >= items.length;
  };
  more.onclick();
  holder.replaceChildren(el("p.quiet", { role: "status" }, what), el("div.list", list, more));
}

function panelHeader(title, previous, next) {
  const step = (href, arrow, rel) => el("a.button", href ? { href, rel, "aria-label": rel } : { "aria-disabled": true }, arrow);
  const close = el("button", { "data-close": "" }, "Close");
  return el("header", el("h2", title), step(previous, "←", "prev"), step(next, "→", "next"), close);
}
