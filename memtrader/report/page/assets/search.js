// One search over the decisions, documents and memories of all tickers. Lunr finds the word forms, and ranks.

const MOST_INDEXED = 4000;
let searchable;

async function textsOf(ticker) {
  const [{ days }, memories, details] = await Promise.all([outlineOf(ticker), memoriesOf(ticker), detailsOf(ticker)]);
  const item = (date, about, text, href) => ({ ticker, date, about, text, href });
  // A document that became a memory is found as that memory.
  const documents = Object.entries(details).flatMap(([date, detail]) => detail.documents.filter(({ memory }) => !memories.has(memory)).map(
    ({ kind, fate, title }) => item(date, `${spaced(kind)}, ${spaced(fate)}`, title, dayLink(ticker, date)),
  ));
  return [
    ...days.map((day) => item(day.date, `decision: ${day.action}`, day.reason, dayLink(ticker, day.date))),
    ...documents,
    ...[...memories.values()].map((m) => item(m.date, `memory ${m.id}: ${memoryKind(m) || "lesson"}`, m.text, memoryLink(ticker, m.id))),
  ];
}

async function loadTexts() {
  await loadLibrary("lunr");
  lunr.tokenizer.separator = /[^\p{L}\p{N}]/u;
  const items = (await Promise.all(TICKERS.map(textsOf))).flat();
  for (const item of items) item.lower = `${item.ticker} ${item.date} ${item.about} ${item.text}`.toLowerCase();
  return items.sort((a, b) => (a.date < b.date) - (a.date > b.date));
}

/** Lists of stems that must stand together: one for each quoted phrase, and one for each other word or date. */
function phrasesOf(query) {
  const parts = [...query.matchAll(/["“”]([^"“”]+)["“”]|\S+/g)].map(([whole, quoted]) => quoted ?? whole);
  return parts.map((part) => lunr.tokenizer(part).map((token) => lunr.stemmer(token).toString())).filter((stems) => stems.length);
}

const isUnspaced = (stem) => /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Thai}]/u.test(stem);

/** The spans of a field in which the phrase stands. */
function spansOf(phrase, metadata, field) {
  const places = phrase.map((stem) => Object.entries(metadata).filter(([term]) => (isUnspaced(stem) ? term.includes(stem) : term === stem)).flatMap(
    ([, fields]) => fields[field]?.index.map((index, n) => ({ index, span: fields[field].position[n] })) ?? [],
  ));
  return places[0].flatMap(({ index, span: [start] }) => {
    const words = places.map((own, n) => own.find((place) => place.index === index + n));
    return words.every(Boolean) ? [[start, words.at(-1).span[0] + words.at(-1).span[1]]] : [];
  });
}

/** Indexing a whole run would take long, so only the texts that hold the start of every stem are indexed. */
function search(items, phrases, most) {
  const stems = [...new Set(phrases.flat())];
  const starts = stems.map((stem) => (/^[a-z]{3,}$/.test(stem) ? stem.slice(0, -1) : stem)).map((start) => new RegExp(isUnspaced(start) ? start : `(?<![a-z])${start}`));
  const candidates = items.filter(({ lower }) => starts.every((start) => start.test(lower)));
  const index = lunr((builder) => {
    builder.pipeline.reset();
    builder.pipeline.add(lunr.stemmer);
    builder.metadataWhitelist = ["position", "index"];
    builder.field("text");
    builder.field("about", { extractor: ({ ticker, date, about }) => `${ticker} ${date} ${about}` });
    candidates.slice(0, most).forEach((item, id) => builder.add({ ...item, id }));
  });
  const found = index.query((query) => stems.forEach((stem) => query.term(isUnspaced(stem) ? `*${stem}*` : stem, { usePipeline: false })));
  const hits = found.flatMap(({ ref, matchData: { metadata } }) => {
    const spans = phrases.map((phrase) => spansOf(phrase, metadata, "text"));
    const hasAll = phrases.every((phrase, n) => spans[n].length || spansOf(phrase, metadata, "about").length);
    return hasAll ? [{ ...candidates[ref], spans: spans.flat().sort((a, b) => a[0] - b[0]) }] : [];
  });
  return { hits, since: candidates.length > most && candidates[most - 1].date };
}

function highlighted({ text, spans }) {
  let end = spans[0]?.[0] > 160 ? text.indexOf(" ", spans[0][0] - 80) + 1 : 0;
  if (end > spans[0]?.[0]) end = 0;
  const parts = [end > 0 && "… "];
  for (const [start, stop] of spans) {
    if (stop <= end) continue;
    parts.push(text.slice(end, start), el("mark", text.slice(Math.max(start, end), stop)));
    end = stop;
  }
  return [...parts, text.slice(end)];
}

function searchPanel(query) {
  const results = el("div", el("p.quiet", { role: "status" }, "Searching…"));
  const older = el("button", "Search the older ones too");
  older.onclick = () => list(Infinity);
  const list = (most) => (searchable ??= loadTexts()).then((items) => {
    const phrases = phrasesOf(query);
    const { hits, since } = phrases.length ? search(items, phrases, most) : { hits: [] };
    const tickers = new Set(hits.map(({ ticker }) => ticker)).size;
    const what = [
      hits.length ? `${plural(hits.length, "result")} in ${plural(tickers, "ticker")}, the best first.` : "Nothing has all of those words.",
      since && [` So many texts may match that only those since ${since} were searched. `, older],
      byId("capped") && " Only what this page holds is searched.",
    ];
    showList(results, hits, what, "ul.rows.hits", (hit) => el("li", el(
      "a.row", { href: hit.href }, el("span.about", `${hit.ticker} · ${hit.date} · ${hit.about}`), el("span.clamp", highlighted(hit)),
    )), 25);
    restorePlace();
  });
  list(MOST_INDEXED);
  return [panelHeader(`Search: ${query}`), results, el("p.quiet", 'Other forms of a word count too. Put a phrase in "quotes".')];
}
