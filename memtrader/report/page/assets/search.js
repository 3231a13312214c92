// Searches the decisions, documents and memories of all tickers, with one regular expression for each word or phrase.

// These scripts put no spaces between words (Korean puts none before a particle), so they match inside a word too.
const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}ー\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]`;
const SPACED = String.raw`(?:(?!${UNSPACED})[\p{L}\p{M}\p{N}])`;
let searchable;

async function textsOf(ticker) {
  const [{ days }, memories, details] = await Promise.all([outlineOf(ticker), memoriesOf(ticker), detailsOf(ticker)]);
  const item = (date, about, text, href) => ({ ticker, date, about: `${ticker} · ${date} · ${about}`, text, href });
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
  return (await Promise.all(TICKERS.map(textsOf))).flat().sort((a, b) => (a.date < b.date) - (a.date > b.date));
}

/** Split a query into lists of words that must be adjacent: one for each quoted phrase, and one for each other word or date. */
function phrasesOf(query) {
  const parts = query.match(/["“”][^"“”]+["“”]|\S+/g) ?? [];
  return parts.map((part) => part.match(new RegExp(`${UNSPACED}+|${SPACED}+`, "gu"))).filter(Boolean);
}

/** Return a pattern for an English word with any regular ending, so that "cutting" also finds "cut" and "cuts". */
function anyFormOf(word) {
  if (!/^[a-z]{3,}$/i.test(word)) return word;
  const stem = word.replace(/(?<=...)(?:(?<=(.))\1(?:ed|ing)|ie[sd]|ings?|e[sd]?|(?<![aeiou])y|(?<![isu])s)$/i, "");
  return `${stem}${stem.at(-1)}?(?:ie[sd]|ings?|e[sd]?|y|s)?`;
}

/** Return a pattern for the words in order, with only spaces or punctuation between them. */
function patternOf(words) {
  const whole = (word) => (new RegExp(UNSPACED, "u").test(word) ? word : `(?<!${SPACED})${word}(?!${SPACED})`);
  return new RegExp(words.map(whole).join(String.raw`[^\p{L}\p{N}]*`), "iu");
}

/** Return the items that have every word: first those with the words as typed, then those with other forms of them. */
function search(items, query) {
  const phrases = phrasesOf(query).sort((a, b) => b.join().length - a.join().length); // The longest match is highlighted.
  const [exact, loose] = [phrases.map(patternOf), phrases.map((words) => patternOf(words.map(anyFormOf)))];
  const hasAll = (patterns, { text, about }) => patterns.every((pattern) => pattern.test(text) || pattern.test(about));
  const [first, rest] = [[], []];
  for (const item of items) if (phrases.length && hasAll(loose, item)) (hasAll(exact, item) ? first : rest).push(item);
  return { hits: [...first, ...rest], anyMatch: new RegExp(`(${loose.map(({ source }) => source).join("|")})`, "iu") };
}

/** Mark the matches in a text. A long opening is cut, so that the first match is in view. */
function highlighted(text, anyMatch) {
  const parts = text.split(anyMatch);
  if (parts.length > 1 && parts[0].length > 160) parts[0] = `… ${[...parts[0]].slice(-80).join("").replace(/^\S*\s/, "")}`;
  return parts.map((part, n) => (n % 2 ? el("mark", part) : part));
}

function searchPanel(query) {
  const results = el("div", el("p.quiet", { role: "status" }, "Searching…"));
  (searchable ??= loadTexts()).then((items) => {
    const { hits, anyMatch } = search(items, query);
    const tickers = new Set(hits.map(({ ticker }) => ticker)).size;
    const what = [
      hits.length ? `${plural(hits.length, "result")} in ${plural(tickers, "ticker")}, exact matches first, then the newest.` : "Nothing has all of those words.",
      byId("capped") && " Only what this page holds is searched.",
    ];
    showList(results, hits, what, "ul.rows.hits", ({ href, about, text }) => el("li", el(
      "a.row", { href }, el("span.about", about), el("span.clamp", highlighted(text, anyMatch)),
    )), 25);
    restorePlace();
  });
  return [panelHeader(`Search: ${query}`), results, el("p.quiet", 'Other forms of a word count too. Put a phrase in "quotes".')];
}
